// An AI SDK agent with a guarded server's tools: node ai_sdk_agent.mjs MODEL-URL MODEL PROMPT SERVER-COMMAND...
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";
import { guard } from "schemaward-guard";

const [baseURL, name, prompt, command, ...args] = process.argv.slice(2);
if (!command) throw new Error("usage: node ai_sdk_agent.mjs MODEL-URL MODEL PROMPT SERVER-COMMAND...");

const transport = guard(new StdioTransport({ command, args }), { name: "example" });
// The AI SDK gives discovery one second, and then fails on an mcp 2 server that took longer to start.
const client = await createMCPClient({ transport, protocolVersionDiscovery: false });
try {
  const model = createOpenAI({ baseURL })(name);
  console.log((await generateText({ model, prompt, tools: await client.tools(), stopWhen: stepCountIs(10) })).text);
} finally {
  await client.close();
}
