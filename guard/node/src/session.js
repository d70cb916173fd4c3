// Passes messages between a client, the service and a transport, and answers what is open if the service goes.
// It decides nothing. Only what the service sends is passed on, never the object that was sent to it.
import { AsyncResource } from "node:async_hooks";
import { Service, frame } from "./link.js";
import { SIGNALS, optionsFor } from "./options.js";

const INTERNAL_ERROR = -32603;
const SERVICE_ENDED = "the Schemaward service ended";
const SERVER_ENDED = "the server has ended";
// A transport cannot be paused, so a server that outruns the service by this much is closed.
const MOST_UNSENT = 1 << 28;

// AsyncLocalStorage.snapshot() does the same, far more slowly.
const currentContext = () => new AsyncResource("schemaward-guard");

/**
 * @typedef {string | number} Id
 * @typedef {import("./options.js").Options} Options
 * @typedef {{ id?: Id, method?: string, params?: any, error?: unknown }} Message
 *
 * @typedef {object} Transport
 * @property {() => Promise<void>} start
 * @property {(message: Message, options?: Options) => Promise<void>} send
 * @property {(...given: unknown[]) => Promise<void>} close
 * @property {(message: Message, extra?: unknown) => void} [onmessage]
 * @property {(error: unknown) => void} [onerror]
 * @property {() => void} [onclose]
 * @property {boolean} [hasPerRequestStream]
 *
 * @typedef {object} Outgoing A request or notification of the host's.
 * @property {string} method
 * @property {string} text Its frame.
 * @property {Options | undefined} options
 * @property {AsyncResource} context Has the sender's async local storage.
 * @property {() => void} resolve Settles the host's `send`, as does `reject`.
 * @property {(error: unknown) => void} reject
 * @property {() => void} [unlisten]
 * @property {boolean} [hasLeft]
 * @property {boolean} [wasSent]
 * @property {boolean} [wasRepeated]
 * @property {"answered" | "unanswered"} [streamEnd]
 * @property {unknown} [error] What the transport's `send` threw.
 * @property {unknown} [extra] What the transport gave beside the response.
 *
 * @typedef {{ origin?: Outgoing, aborter?: AbortController, cancelsByClosing: boolean }} Sent
 *
 * @typedef {object} Asked
 * @property {unknown} extra What the transport gave beside the request.
 * @property {AsyncResource} context Over HTTP, that of the call whose stream carried it.
 */

export class Session {
  hasEnded = false;
  #transport;
  #host;
  #service;
  /** @type {import("./link.js").Socket | undefined} */
  #socket;
  /** The host's open requests. @type {Map<Id | undefined, Outgoing>} */
  #open = new Map();
  /** The requests that the server has open, by the ids that it knows. @type {Map<Id | undefined, Sent>} */
  #sent = new Map();
  /** The host's last notification of each method. @type {Map<string, Outgoing>} */
  #notices = new Map();
  /** The server's own requests. @type {Map<Id | undefined, Asked>} */
  #askedByServer = new Map();
  /** The ids by which the host knows the requests that it has yet to answer. @type {Set<Id>} */
  #askedOfHost = new Set();
  /** Frames that wait for the next connection. @type {{ text: string, id?: Id }[]} */
  #held = [];
  #heldSize = 0;
  #isConnecting = false;
  #onEvent;
  #isLeaving = false;
  #isUnreachable = false;
  #serverHasEnded = false;
  /** @type {unknown} */
  #lastError;
  #startContext = currentContext();

  /**
   * @param {Transport} transport
   * @param {Transport} host Has the client's callbacks.
   * @param {import("./index.js").GuardOptions} options
   */
  constructor(transport, host, options) {
    this.#transport = transport;
    this.#host = host;
    this.#service = new Service(options);
    this.#onEvent = options.onEvent;
  }

  /** @param {import("./index.js").GuardEvent} event */
  #tell(event) {
    try {
      this.#startContext.runInAsyncScope(() => this.#onEvent?.(event));
    } catch (error) {
      this.#report(error);
    }
  }

  async start() {
    this.#transport.onmessage = (message, extra) => this.#fromServer(message, extra);
    this.#transport.onerror = (error) => this.#report(error);
    this.#transport.onclose = () => this.#serverEnded();
    try {
      await this.#connect();
      if (this.hasEnded) throw new Error("the transport was closed while it started");
      await this.#transport.start();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close() {
    this.hasEnded = true;
    this.#socket?.destroy();
    for (const id of this.#open.keys()) this.#forget(id)?.resolve();
    for (const notice of this.#notices.values()) notice.resolve();
  }

  /** @type {(message: Message, options?: Options) => Promise<void>} */
  fromHost(message, options) {
    return new Promise((resolve, reject) => {
      const { id, method } = message;
      const text = frame("host", undefined, message);
      this.#isUnreachable = false;
      if (method === undefined) return resolve(this.#submit(text));
      /** @type {Outgoing} */
      const outgoing = { method, text, options, resolve, reject, context: currentContext() };
      if (id === undefined) {
        this.#notices.set(method, outgoing);
        if (method === "notifications/cancelled") this.#forget(message.params?.requestId)?.resolve();
        // The relay may drop any other. A client waits for this one so that no request overtakes it.
        if (method !== "notifications/initialized") resolve();
      } else {
        /** @type {AbortSignal | undefined} */
        const signal = SIGNALS.map((name) => options?.[name]).find(Boolean);
        signal?.throwIfAborted();
        const abort = () => {
          this.#forget(id)?.resolve();
          this.#submit(frame("abort", { id }));
        };
        signal?.addEventListener("abort", abort);
        outgoing.unlisten = () => signal?.removeEventListener("abort", abort);
        this.#open.set(id, outgoing);
      }
      this.#submit(text, id);
    });
  }

  /** @type {(message: Message, extra: unknown) => void} */
  #fromServer(message, extra) {
    if (this.hasEnded) return;
    const { id, method } = message;
    if (method === undefined) {
      const origin = this.#sent.get(id)?.origin;
      if (origin) origin.extra = extra;
      this.#sent.delete(id);
    } else if (id !== undefined) {
      this.#askedByServer.set(id, { extra, context: currentContext() });
    } else if (method === "notifications/cancelled") {
      this.#askedByServer.delete(message.params?.requestId);
    }
    if (this.#isUnreachable) return this.#failServersRequests(SERVICE_ENDED);
    if (this.#heldSize + (this.#socket?.writableLength ?? 0) > MOST_UNSENT) {
      return this.#end("the server sends faster than Schemaward can check");
    }
    try {
      this.#submit(frame("server", undefined, message));
    } catch (error) {
      // JSON.parse takes deeper nesting than JSON.stringify does.
      if (method !== undefined) return this.#report(error);
      this.#submit(frame("failed", { id, reason: `the server's response was refused: ${error}`, ran: true }));
    }
  }

  #serverEnded() {
    if (this.#serverHasEnded) return;
    this.#serverHasEnded = true;
    if (this.hasEnded) this.#host.onclose?.();
    else if (this.#socket) this.#submit(frame("end"));
    else this.#end(SERVER_ENDED);
  }

  /** @type {(text: string, id?: Id) => void} `id` is given for a request of the host's. */
  #submit(text, id) {
    if (this.hasEnded) return;
    if (this.#socket && !(this.#isLeaving && id !== undefined)) {
      this.#socket.write(text);
    } else {
      this.#held.push({ text, id });
      this.#heldSize += text.length;
    }
    this.#proceed();
  }

  /** Does what the last change calls for. */
  #proceed() {
    if (this.hasEnded) return;
    if (!this.#socket) {
      if (this.#held.length && !this.#isConnecting) {
        this.#connect().catch((error) => {
          this.#isUnreachable = true;
          this.#failAll(error.message);
        });
      }
    } else if (this.#isLeaving && this.#underWay().every(([, { method }]) => method === "subscriptions/listen")) {
      this.#lost(this.#socket);
    } else if (this.#open.size || this.#notices.has("notifications/initialized") || this.#serverHasEnded) {
      this.#socket.ref();
    } else {
      this.#socket.unref(); // an idle connection must not keep the program from ending
    }
  }

  /** The open requests that the service has been given. */
  #underWay() {
    const held = new Set(this.#held.map(({ id }) => id));
    return [...this.#open].filter(([id]) => !held.has(id));
  }

  #takeHeld() {
    this.#heldSize = 0;
    return this.#held.splice(0);
  }

  async #connect() {
    const onReady = (/** @type {import("./link.js").Socket} */ socket) => {
      if (this.hasEnded) return void socket.destroy();
      this.#socket = socket.on("close", () => this.#lost(socket));
      for (const { text, id } of this.#takeHeld()) if (id === undefined || this.#open.has(id)) socket.write(text);
    };
    this.#isConnecting = true;
    try {
      await this.#service.connect(onReady, (each) => this.#fromService(each));
    } finally {
      this.#isConnecting = false;
    }
    this.#proceed();
  }

  /** @param {import("./link.js").Socket} socket */
  #lost(socket) {
    if (this.hasEnded || socket !== this.#socket) return;
    socket.destroy();
    this.#socket = undefined;
    this.#isLeaving = false;
    if (this.#serverHasEnded) return this.#end(SERVER_ENDED);
    for (const { origin, aborter } of this.#sent.values())
      if (origin?.method === "subscriptions/listen") aborter?.abort();
    this.#sent.clear();
    for (const requestId of this.#askedOfHost) this.#giveHost({}, cancellation(requestId, SERVICE_ENDED));
    this.#askedOfHost.clear();
    this.#failServersRequests(SERVICE_ENDED);
    // A message that never reached the transport cannot have been acted on, so the next service gets it, once.
    const again = [];
    const initialized = this.#notices.get("notifications/initialized");
    if (initialized) again.push({ text: initialized.text });
    for (const [id, request] of this.#underWay()) {
      if (request.hasLeft || request.wasRepeated) this.#fail(id, SERVICE_ENDED);
      else again.push({ text: request.text, id });
      request.wasRepeated = true;
    }
    this.#held.unshift(...again);
    this.#proceed();
  }

  /** @param {import("./link.js").Frame} frame */
  #fromService({ kind, header, message }) {
    if (kind === "host") this.#giveHost(header, message ? JSON.parse(message) : undefined);
    else if (kind === "server") this.#giveServer(header, JSON.parse(message));
    else if (kind === "settled") this.#askedOfHost.delete(header.asks);
    else if (kind === "state") this.#service.hello.resume = header.resume;
    else if (kind === "log" && ["warning", "error"].includes(header.level)) console.error(JSON.stringify(header));
    else if (kind === "event") this.#tell(/** @type {import("./index.js").GuardEvent} */ (header));
    else if (kind === "leaving") this.#isLeaving = true;
    else if (kind === "end") this.#end(header.reason ?? SERVER_ENDED);
    this.#proceed();
  }

  /** @type {(header: Record<string, any>, message?: Message) => void} */
  #giveHost(header, message) {
    if ("asks" in header) this.#askedOfHost.add(header.asks);
    const request = this.#forget(header.id);
    const onStreamEnd = request?.streamEnd && request.options?.onRequestStreamEnd;
    // Where the transport has its own way to tell of a failure, the host hears of it that way.
    if (message?.error && request?.error && !request.wasSent) return request.reject(request.error);
    request?.resolve();
    try {
      if (message && !(onStreamEnd && request.streamEnd === "unanswered")) {
        const { extra, context } = (message.method ? this.#sourceOf(header, message) : request) ?? {};
        // The socket's own context is that of whichever caller made the guard connect again.
        (context ?? this.#startContext).runInAsyncScope(() => this.#host.onmessage?.(message, extra));
      }
      onStreamEnd?.();
    } catch (error) {
      this.#report(error);
    }
  }

  /** @type {(header: Record<string, any>, message: Message) => Partial<Asked> | undefined} */
  #sourceOf(header, { id, method, params }) {
    // The SDKs use a request's id as its progress token.
    if (method === "notifications/progress") return this.#open.get(params?.progressToken);
    return this.#askedByServer.get(header.for ?? id);
  }

  /** @type {(header: Record<string, any>, message: Message) => void} */
  #giveServer(header, message) {
    if ("id" in header) return this.#sendRequest(header, message);
    const notice = message.method === undefined ? undefined : this.#notices.get(message.method);
    if (message.method === undefined) this.#askedByServer.delete(message.id);
    else this.#notices.delete(message.method);
    if ("cancels" in header) {
      const sent = this.#sent.get(header.cancels);
      this.#sent.delete(header.cancels);
      sent?.aborter?.abort();
      if (sent ? sent.cancelsByClosing : this.#cancelsByClosing(header)) return;
    }
    this.#send(message, optionsFor(header, notice?.options), notice).then(notice?.resolve, (error) => {
      this.#report(error);
      notice?.reject(error);
    });
  }

  /** @type {(header: Record<string, any>, message: Message) => void} */
  #sendRequest(header, message) {
    const { id, own } = header;
    const origin = this.#open.get(header.for);
    if (!origin && !own) return; // the host has cancelled it meanwhile
    const carried = own ? undefined : origin;
    if (carried) carried.hasLeft = true;

    const options = optionsFor(header, origin?.options);
    /** @type {Sent} */
    const sent = { origin, cancelsByClosing: this.#cancelsByClosing(header) };
    for (const name of SIGNALS) {
      if (options[name] || (name === "requestSignal" && sent.cancelsByClosing)) {
        options[name] = (sent.aborter ??= new AbortController()).signal;
      }
    }
    const fail = (/** @type {string} */ reason) => {
      const isOpen = this.#sent.get(id) === sent && this.#sent.delete(id);
      if (isOpen) this.#submit(frame("failed", { id, reason }));
      return isOpen;
    };
    options.onRequestStreamEnd = () => {
      const streamEnd = fail("the server closed the request's stream") ? "unanswered" : "answered";
      if (carried && this.#open.get(header.for) === carried) carried.streamEnd = streamEnd;
      else carried?.options?.onRequestStreamEnd?.();
    };
    this.#sent.set(id, sent);
    this.#send(message, options, origin).then(
      () => {
        if (carried) carried.wasSent = true;
        carried?.resolve();
      },
      (error) => {
        // The error's text can hold a URL's secrets, so only the host sees it.
        if (fail("the request could not be sent") && origin) origin.error = error;
      },
    );
  }

  /** Only a message of 2026-07-28 or later has `headers`. @param {Record<string, any>} header */
  #cancelsByClosing(header) {
    return this.#transport.hasPerRequestStream === true && "headers" in header;
  }

  /** @type {(message: Message, options?: Options, origin?: Outgoing) => Promise<void>} */
  async #send(message, options, origin) {
    await (origin?.context ?? this.#startContext).runInAsyncScope(() => this.#transport.send(message, options));
  }

  /** A transport may both report an error and throw it. @param {unknown} error */
  #report(error) {
    if (error !== this.#lastError) this.#host.onerror?.((this.#lastError = error));
  }

  /** @param {Id | undefined} id */
  #forget(id) {
    const request = this.#open.get(id);
    this.#open.delete(id);
    request?.unlisten?.();
    return request;
  }

  /** @type {(id: Id | undefined, reason: string) => void} */
  #fail(id, reason) {
    const request = this.#open.get(id);
    const outcome = request?.hasLeft ? "may have run, so the call was not repeated" : "did not run";
    const text = request?.method === "tools/call" ? `The tool ${outcome}: ${reason}` : reason;
    this.#giveHost({ id }, errorResponse(id, text));
  }

  /** @param {string} reason */
  #failServersRequests(reason) {
    for (const id of this.#askedByServer.keys()) this.#giveServer({}, errorResponse(id, reason));
  }

  /** @param {string} reason */
  #failAll(reason) {
    this.#takeHeld();
    if (!this.#serverHasEnded) this.#failServersRequests(reason);
    for (const notice of this.#notices.values()) notice.reject(new Error(reason));
    this.#notices.clear();
    for (const id of [...this.#open.keys()]) this.#fail(id, reason);
  }

  /** @param {string} reason */
  #end(reason) {
    this.#failAll(reason);
    this.close();
    if (this.#serverHasEnded) return this.#host.onclose?.();
    this.#report(new Error(`Schemaward ended the session: ${reason}`));
    this.#transport.close().catch((error) => this.#report(error));
  }
}

/** @type {(id: Id | undefined, message: string) => Message & { jsonrpc: string }} */
const errorResponse = (id, message) => ({ jsonrpc: "2.0", id, error: { code: INTERNAL_ERROR, message } });

/** @type {(requestId: Id, reason: string) => Message & { jsonrpc: string }} */
const cancellation = (requestId, reason) => ({
  jsonrpc: "2.0",
  method: "notifications/cancelled",
  params: { requestId, reason },
});
