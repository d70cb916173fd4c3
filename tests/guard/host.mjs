// A host that does what each line of its input says, as host.py does: node host.mjs (sdk | client | ai)
import { AsyncLocalStorage } from "node:async_hooks";
import { createInterface } from "node:readline";
import { guard } from "schemaward-guard";

const kind = process.argv[2];
const from = (name) => import(`@modelcontextprotocol/${name}`);
const { Client } = await from(kind === "sdk" ? "sdk/client/index.js" : "client");
const { StreamableHTTPClientTransport } = await from(kind === "sdk" ? "sdk/client/streamableHttp.js" : "client");
const { StdioClientTransport } = await from(kind === "sdk" ? "sdk/client/stdio.js" : "client/stdio");
const ai = kind === "ai" && { ...(await import("@ai-sdk/mcp")), ...(await import("@ai-sdk/mcp/mcp-stdio")) };
const formMethod = kind === "sdk" ? (await from("sdk/types.js")).ElicitRequestSchema : "elicitation/create";

const user = new AsyncLocalStorage();
function fetchAsUser(url, init) {
  const headers = new Headers(init.headers);
  headers.set("x-user", user.getStore() ?? "nobody");
  return fetch(url, { ...init, headers });
}

let client, aborter, progress, formAnswer, users;
const note = (kind) => (users[kind] = user.getStore() ?? "nobody");
function callTool(params, options) {
  if (ai) return client.callTool({ ...params, options });
  return kind === "sdk" ? client.callTool(params, undefined, options) : client.callTool(params, options);
}

const host = {
  async open(server, options) {
    let transport =
      typeof server === "string"
        ? new StreamableHTTPClientTransport(new URL(server), { fetch: fetchAsUser })
        : new (ai.Experimental_StdioMCPTransport ?? StdioClientTransport)({ command: server[0], args: server.slice(1) });
    if (options) transport = guard(transport, options);
    const capabilities = { elicitation: { form: {} } };
    const fillForm = async () => (note("form"), { action: "accept", content: formAnswer });
    [progress, users] = [[], {}];
    if (ai) {
      transport.waitsForProtocolVersionDiscovery = true; // or the era would depend on how soon the server starts
      client = await ai.createMCPClient({ transport, capabilities });
      client.onElicitationRequest(ai.ElicitationRequestSchema, fillForm);
    } else {
      client = new Client({ name: "host", version: "1" }, { capabilities, versionNegotiation: { mode: "auto" } });
      client.setRequestHandler(formMethod, fillForm);
      client.fallbackNotificationHandler = async () => note("log");
      await client.connect(transport);
    }
  },
  close: () => client?.close(),
  list: async () => (await client.listTools(undefined, { cacheMode: "refresh" })).tools.map((tool) => tool.name),
  call(name, given, who, answer) {
    aborter = new AbortController();
    [formAnswer, progress] = [answer, []]; // one SDK also reports an earlier call's rounds as progress
    const options = { signal: aborter.signal, onprogress: (each) => (note("progress"), progress.push(each.progress)) };
    return user.run(who, () => callTool({ name, arguments: given }, options));
  },
  async tokens(name) {
    const tokens = [];
    await callTool({ name }, { onresumptiontoken: (token) => tokens.push(token) });
    return tokens;
  },
  async listen() {
    const subscription = await client.listen({ toolsListChanged: true });
    host.listened = () => subscription.closed;
  },
  abort: () => aborter.abort(),
  progressed: () => progress,
  handled_as: () => users,
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const [id, method, given] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ id, value: (await host[method](...given)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ id, error: `${error.constructor.name}: ${error.message}` }));
  }
});
