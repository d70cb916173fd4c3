// The official TypeScript client runs one task, and prints how it went: node tasks_host.mjs PLAN (URL | COMMAND...)
// PLAN is JSON: the `call`, and the `answers` that it tries in turn on the task's form.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [plan, command, ...args] = process.argv.slice(2);
const { call, answers } = JSON.parse(plan);
const tasks = new TasksClientExtension();
const client = new Client(
  { name: "host", version: "1" },
  { capabilities: { elicitation: {} }, extensions: [tasks], versionNegotiation: { mode: { pin: "2026-07-28" } } },
);
await client.connect(
  command.startsWith("http:") ? new StreamableHTTPClientTransport(new URL(command)) : new StdioClientTransport({ command, args }),
);
const outcome = { forms: [], refusals: [] };

async function answer({ taskId, inputRequests = {} }) {
  for (const [key, { params }] of Object.entries(inputRequests)) {
    if (!answers.length) throw new Error("No answer is left.");
    outcome.forms.push(params.requestedSchema);
    await tasks
      .update(taskId, { [key]: { action: "accept", content: answers.shift() } })
      .catch((error) => outcome.refusals.push(error.message));
  }
}

try {
  await client.listTools();
  const { task } = await tasks.callTool(call);
  const { status, result } = await tasks.waitFor(task.taskId, { onUpdate: answer });
  Object.assign(outcome, { status, result });
} catch (error) {
  outcome.error = error.message;
}
console.log(JSON.stringify(outcome));
await client.close();
