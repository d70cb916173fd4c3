/** What the transports of the official SDKs and of the AI SDK have in common. */
export interface Transport {
  start(): Promise<void>;
  send(message: never, options?: never): Promise<void>;
  close(): Promise<void>;
}

export interface GuardEvent {
  kind: "missing" | "frozen" | "refused";
  /** The server's own text. */
  tool: string | null;
  /** A finding's, such as `not_approved`, or a verdict, such as `invalid`. */
  code: string;
  digest: string | null;
}

export interface GuardOptions {
  /** The server's name in Schemaward's settings, approvals and logs. */
  name: string;
  /** The socket of a running service. Without it the shared one is used, and started if need be. */
  socket?: string | undefined;
  /** The caller's bearer token, for a server that has `access` rules. */
  token?: string | undefined;
  /** Called for each tool that is missing or frozen, and for each call that is refused. */
  onEvent?: ((event: GuardEvent) => void) | undefined;
}

/**
 * The same transport, with every message in either direction passed through Schemaward.
 * Connecting fails if there is no service, or if the service refuses.
 */
export function guard<T extends Transport>(transport: T, options: GuardOptions): T;
