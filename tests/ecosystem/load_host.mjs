// An official TypeScript client that calls load_server.py until its input ends, and prints how each call went:
// node load_host.mjs (sdk | client) (legacy | REVISION) URL TIMEOUT_S
// It connects once, so a lost session shows. It answers each form with the form's message, which is the call's ticket.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const [kind, mode, url, timeoutS] = process.argv.slice(2);
const modules = { sdk: ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/types.js"], client: ["client"] }[kind];
const { Client, StreamableHTTPClientTransport, ElicitRequestSchema } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);
const versionNegotiation = { mode: mode === "legacy" ? mode : { pin: mode } };
const client = new Client({ name: "host", version: "1" }, { capabilities: { elicitation: {} }, versionNegotiation });
client.setRequestHandler(kind === "sdk" ? ElicitRequestSchema : "elicitation/create", ({ params }) => ({
  action: "accept",
  content: { word: params.message },
}));
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
const options = { timeout: timeoutS * 1000, cacheMode: "refresh" };
let isOver = false;
process.stdin.on("end", () => (isOver = true)).resume();

async function take(step, ticket) {
  if (step === "list") return (await client.listTools(undefined, options)).tools.map(({ name }) => name).sort().join(" ");
  const call = { name: step === "wrong" ? "work" : step, arguments: { ticket: step === "wrong" ? [ticket] : ticket } };
  return (await (kind === "sdk" ? client.callTool(call, undefined, options) : client.callTool(call, options))).content[0].text;
}

async function repeat(...steps) {
  while (!isOver) {
    for (const step of steps) {
      const ticket = randomUUID();
      console.log(JSON.stringify({ step, ticket, told: await take(step, ticket).catch((error) => String(error)) }));
      await sleep(50);
    }
  }
}

await Promise.all([repeat("list", "work", "wrong", "work", "send"), repeat("work"), repeat("ask"), repeat("ask")]);
await client.close();
