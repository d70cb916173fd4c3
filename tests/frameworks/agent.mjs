// agent.py, on the AI SDK.
import { createInterface } from "node:readline";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;
const [url, command, ...args] = process.argv.slice(3);
const models = {
  openai: createOpenAI({ baseURL: `${url}/v1`, apiKey: "dummy" })("gpt-4.1"),
  gemini: createGoogleGenerativeAI({ baseURL: url, apiKey: "dummy" })("gemini-2.5-flash"),
};
const server = await createMCPClient({ transport: new StdioTransport({ command, args }) });
console.log("{}");
for await (const provider of createInterface({ input: process.stdin })) {
  try {
    const tools = await server.tools();
    const { text } = await generateText({ model: models[provider], tools, prompt: "hi", stopWhen: stepCountIs(100) });
    console.log(JSON.stringify({ answer: text }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error).slice(0, 500) }));
  }
}
await server.close();
