// A host on the official SDK whose user allows the first write, and declines the second: node THIS FOLDER COMMAND...
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [folder, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "host", version: "1" }, { capabilities: { elicitation: { form: {} } } });
client.setRequestHandler("elicitation/create", ({ params }) =>
  params.message.includes("first") ? { action: "accept", content: { allow: true } } : { action: "decline" },
);
await client.connect(new StdioClientTransport({ command, args }));
for (const name of ["first", "second"]) {
  const result = await client.callTool({ name: "write_file", arguments: { path: `${folder}/${name}`, content: "x" } });
  console.log(Boolean(result.isError));
}
await client.close();
