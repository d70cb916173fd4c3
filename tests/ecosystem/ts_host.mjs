// A host on an official TypeScript SDK, with its own validation left on: node ts_host.mjs (sdk | client) (URL | COMMAND...)
// For each line of input it lists the tools, validates that line by the last one's input schema, and calls that tool.
import { createInterface } from "node:readline";

const [kind, command, ...args] = process.argv.slice(2);
const modules = {
  sdk: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/validation/ajv", "sdk/client/streamableHttp.js"],
  client: ["client", "client/stdio", "client/validators/ajv", "client"],
}[kind];
const [{ Client }, { StdioClientTransport }, { AjvJsonSchemaValidator }, { StreamableHTTPClientTransport }] = await Promise.all(
  modules.map((name) => import(`@modelcontextprotocol/${name}`)),
);
const client = new Client({ name: "host", version: "1" });
await client.connect(
  command.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args, stderr: "ignore", maxBufferSize: 1 << 26 }),
);
console.log("{}");

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = {};
  try {
    const { tools } = await client.listTools(undefined, { cacheMode: "refresh" });
    outcome.listed = tools.map((tool) => tool.name);
    const tool = tools.at(-1);
    if (tool) {
      new AjvJsonSchemaValidator().getValidator(tool.inputSchema)(JSON.parse(line));
      outcome.failed = Boolean((await client.callTool({ name: tool.name, arguments: {} })).isError);
    }
  } catch (error) {
    outcome.error = String(error).slice(0, 300);
  }
  console.log(JSON.stringify(outcome));
}
await client.close();
