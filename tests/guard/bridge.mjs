// Joins a bare host's lines to a guarded transport of the official SDK: node bridge.mjs SOCKET SERVER-COMMAND...
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { guard } from "../../guard/node/src/guard.js";

const require = createRequire(new URL("../ecosystem/", import.meta.url));
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [socket, command, ...args] = process.argv.slice(2);
const transport = guard(new StdioClientTransport({ command, args }), { name: "node", onEvent: (event) => console.error("event", JSON.stringify(event)), socket });
transport.onmessage = (message) => console.log(JSON.stringify(message));
await transport.start();
// As in the SDK, nothing waits for a send: that of a call settles only once the server has it.
for await (const line of createInterface({ input: process.stdin })) transport.send(JSON.parse(line)).catch(console.error);
await transport.close();
