// As sdk_caller.py, with the TypeScript SDK: node sdk_caller.mjs (guard | plain) COUNT ARGUMENTS SERVER-COMMAND...
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { guard } from "../guard/node/src/guard.js";

const require = createRequire(new URL("../tests/ecosystem/", import.meta.url));
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [way, count, text, command, ...args] = process.argv.slice(2);
const call = { name: "small", arguments: JSON.parse(text) };
const transport = new StdioClientTransport({ command, args });
const client = new Client({ name: "bench", version: "1" });
await client.connect(way === "guard" ? guard(transport, { name: "s" }) : transport);
await client.listTools();
for await (const _ of createInterface({ input: process.stdin })) {
  for (let left = Number(count); left; left--) if ((await client.callTool(call)).isError) process.exit(1);
  console.log();
}
await client.close();
