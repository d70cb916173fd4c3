// `guard`, which wraps a transport and is one itself.
import { Session } from "./session.js";

const OPTIONS = ["name", "socket", "token", "onEvent"];

/** @type {typeof import("./index.js").guard} */
export function guard(transport, options) {
  const inner = /** @type {any} */ (transport);
  if (!["start", "send", "close"].every((name) => typeof inner?.[name] === "function")) {
    throw new TypeError("guard() takes a transport object, such as new StreamableHTTPClientTransport(url)");
  }
  if (typeof options?.name !== "string") {
    throw new TypeError('guard() needs the name of the server, as in guard(transport, { name: "crm" })');
  }
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw new TypeError(`guard() has no option ${JSON.stringify(unknown)}, only ${OPTIONS.join(", ")}`);

  /** @type {Session | undefined} */
  let session;
  /** @type {import("./session.js").Transport} */
  const own = {
    onmessage: inner.onmessage,
    onerror: inner.onerror,
    onclose: inner.onclose,
    async start() {
      if (session && !session.hasEnded) throw new Error("the transport has already been started");
      session = new Session(inner, own, options);
      await session.start();
    },
    async send(message, sendOptions) {
      if (!session || session.hasEnded) throw new Error("Not connected");
      await session.fromHost(message, sendOptions);
    },
    async close(...given) {
      session?.close();
      await inner.close(...given);
    },
  };
  // SDK 2 probes a stdio server through a second transport that it makes like this one, which must be guarded too.
  const constructor = new Proxy(inner.constructor ?? Object, {
    construct: (kind, given) => guard(new kind(...given), options),
  });

  // Clients and their users also read and call much else: sessionId, setProtocolVersion, finishAuth, stderr.
  return new Proxy(inner, {
    get(_, key) {
      if (key === "constructor") return constructor;
      if (Object.hasOwn(own, key)) return Reflect.get(own, key);
      return typeof inner[key] === "function" ? inner[key].bind(inner) : inner[key];
    },
    set: (_, key, value) => Reflect.set(Object.hasOwn(own, key) ? own : inner, key, value),
  });
}
