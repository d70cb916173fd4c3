// A server on the official TypeScript SDK with the tasks extension: node tasks_server.mjs [LISTENING_DESCRIPTOR]
// It has the tools that the conformance suite's tasks-* scenarios ask for, and `book` for our own tests.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { acceptedContent, createMcpHandler, fromJsonSchema, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { declaresTasksExtension, InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const store = new InMemoryTaskStore();
const tasks = new TasksExtension(store, { defaultPollIntervalMs: 50 });
const object = (properties, required = []) => ({ type: "object", properties, required });
const say = (text) => ({ content: [{ type: "text", text }] });
const form = (name, type) =>
  inputRequired.elicit({ message: `Give the ${name}.`, requestedSchema: object({ [name]: { type } }, [name]) });

async function begin(context, work) {
  const created = await tasks.create(context);
  const task = store.handle(created.taskId);
  work(task).then(task.complete, (error) => task.fail({ code: -32603, message: error.message }));
  return created;
}

const TOOLS = {
  greet: { takes: { name: { type: "string" } }, run: ({ name }) => say(`Hello, ${name}!`) },
  slow_compute: {
    takes: { seconds: { type: "number" }, label: { type: "string" } },
    run({ seconds, label }, context) {
      const work = ({ signal }) => sleep(seconds * 1000, say(`Computed ${label}.`), { signal, ref: false });
      return declaresTasksExtension(context) ? begin(context, work) : work(context.mcpReq);
    },
  },
  failing_job: { run: (_, context) => begin(context, async () => ({ ...say("The job failed."), isError: true })) },
  protocol_error_job: { run: (_, context) => begin(context, () => Promise.reject(new Error("The job crashed."))) },
  confirm_delete: {
    takes: { filename: { type: "string" } },
    run: ({ filename }, context) =>
      begin(context, async (task) => {
        const { sure } = await task.requireInput({ sure: form("confirm", "boolean") });
        return say(`${sure.content?.confirm ? "Deleted" : "Kept"} ${filename}.`);
      }),
  },
  multi_input: {
    run: (_, context) =>
      begin(context, async (task) =>
        say(JSON.stringify(await task.requireInput({ who: form("name", "string"), sure: form("confirm", "boolean") }))),
      ),
  },
  test_tool_with_task: {
    run(_, context) {
      const answer = acceptedContent(context.mcpReq.inputResponses, "user_name");
      return answer
        ? begin(context, async () => say(`Hello, ${answer.name}!`))
        : inputRequired({ inputRequests: { user_name: form("name", "string") } });
    },
  },
  // The SDK checks neither an answer against its form nor a task's result against the output schema.
  book: {
    takes: { mistaken: { type: "boolean" } },
    gives: object({ booked: { type: "integer" } }, ["booked"]),
    run: ({ mistaken }, context) =>
      begin(context, async (task) => {
        const { seats } = await task.requireInput({ seats: form("count", "integer") });
        const structuredContent = { booked: mistaken ? "many" : seats.content.count };
        return { ...say(JSON.stringify(structuredContent)), structuredContent };
      }),
  },
};

function build() {
  const server = new McpServer({ name: "tasks", version: "1" }, { extensions: [tasks] });
  for (const [name, { takes = {}, gives, run }] of Object.entries(TOOLS)) {
    const schemas = { inputSchema: fromJsonSchema(object(takes)), outputSchema: gives && fromJsonSchema(gives) };
    server.registerTool(name, { description: name, ...schemas }, run);
  }
  return server;
}

const [descriptor] = process.argv.slice(2);
if (descriptor) createServer(toNodeHandler(createMcpHandler(build))).listen({ fd: Number(descriptor) });
else serveStdio(build);
