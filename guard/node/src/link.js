// Finds a Schemaward service, and exchanges the handover protocol's frames with it.
import { execFile } from "node:child_process";
import { request } from "node:http";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

const UPGRADE = { Host: "schemaward", Connection: "Upgrade", Upgrade: "schemaward-relay/1" };
const OPEN_S = 8;
const MOST_MISSED_BEATS = 4;
const START_S = 60;

/**
 * @typedef {{ kind: string, header: Record<string, any>, message: string }} Frame
 * @typedef {import("node:net").Socket} Socket
 */

/** @type {(kind: string, header?: object, message?: object) => string} */
export const frame = (kind, header, message) =>
  `${kind}\t${header ? JSON.stringify(header) : ""}\t${message ? JSON.stringify(message) : ""}\n`;

/** The service is there, and will not take this session. */
class Refusal extends Error {}

export class Service {
  #path;

  /** @param {import("./index.js").GuardOptions} options */
  constructor({ name, socket, token }) {
    this.#path = socket === undefined ? undefined : resolve(socket.replace(/^~(?=\/)/, homedir));
    /** @type {Record<string, string | undefined>} */
    this.hello = { name, token };
  }

  /**
   * A connection that the service has accepted. `onFrame` gets all that follows `ready`.
   * @param {(socket: Socket) => void} onReady
   * @param {(frame: Frame) => void} onFrame
   */
  async connect(onReady, onFrame) {
    const open = (/** @type {string} */ path) => openAt(path, this.hello, onReady, onFrame);
    if (this.#path !== undefined) return open(this.#path);
    try {
      await open(join(homedir(), ".schemaward/shared.sock"));
    } catch (error) {
      if (error instanceof Refusal) throw error;
      await open(await startShared());
    }
  }
}

/** @type {(path: string, hello: object, onReady: (socket: Socket) => void, onFrame: (frame: Frame) => void) => Promise<void>} */
function openAt(path, hello, onReady, onFrame) {
  return new Promise((done, reject) => {
    const asking = request({ socketPath: path, path: "/v1/relay", headers: UPGRADE, agent: false });
    const timer = setTimeout(() => fail(`no answer within ${OPEN_S} s`), OPEN_S * 1000);
    let isReady = false;

    /** @param {string | Error} why */
    function fail(why) {
      clearTimeout(timer);
      asking.destroy();
      reject(why instanceof Error ? why : new Error(`the Schemaward service at ${path} cannot be reached: ${why}`));
    }

    asking.on("error", (error) => fail(error.message));
    asking.on("response", ({ statusCode }) => fail(`it is too old, full or stopping: it answered ${statusCode}`));
    asking.on("upgrade", (_, socket) => {
      socket.on("error", () => {}); // "close" follows
      socket.on("close", () => isReady || fail("it closed the connection"));
      readFrames(socket, (each) => {
        if (isReady) return onFrame(each);
        if (each.kind === "end") fail(new Refusal(`the Schemaward service refused the session: ${each.header.reason}`));
        if (each.kind !== "ready") return;
        isReady = true;
        clearTimeout(timer);
        if (each.header.beat_s) closeIfFrozen(socket, each.header.beat_s);
        onReady(socket);
        done();
      });
      socket.write(frame("hello", hello));
    });
    asking.end();
  });
}

/**
 * It counts beats and not time, so that a host which was itself held up does not blame the service.
 * @type {(socket: Socket, beatS: number) => void}
 */
function closeIfFrozen(socket, beatS) {
  let missed = 0;
  const timer = setInterval(() => ++missed > MOST_MISSED_BEATS && socket.destroy(), beatS * 1000).unref();
  socket.on("data", () => (missed = 0)).on("close", () => clearInterval(timer));
}

/** @type {(socket: Socket, take: (frame: Frame) => void) => void} */
function readFrames(socket, take) {
  let partial = "";
  socket.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      if (socket.destroyed) return;
      const [kind, header] = line.split("\t", 2);
      take({ kind, header: header ? JSON.parse(header) : {}, message: line.slice(kind.length + header.length + 2) });
    }
  });
}

/** The path of its socket. */
async function startShared() {
  try {
    const running = promisify(execFile)("schemaward", ["serve", "--shared", "--detach"], { timeout: START_S * 1000 });
    return (await running).stdout.replace(/\n$/, "");
  } catch (/** @type {any} */ error) {
    let why = error.stderr?.trim().split("\n").at(-1) || error.message;
    if (error.code === "ENOENT")
      why = "`schemaward` is not on PATH. Install it, or name a running service with `socket`";
    if (error.killed) why = `it was not ready within ${START_S} s`;
    throw new Error(`the shared Schemaward service cannot be started: ${why}`, { cause: error });
  }
}
