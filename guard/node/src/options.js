// The options that go with a message to the server: what the host gave, as a frame's header amends it.

/** @typedef {Record<string, any>} Options */

// The official SDK's name for it, and the AI SDK's.
export const SIGNALS = ["requestSignal", "signal"];

/** @type {(header: Record<string, any>, given?: Options) => Options} */
export function optionsFor({ own, headers }, given = {}) {
  const options = { ...given };
  if (own) {
    delete options.resumptionToken;
    delete options.onresumptiontoken;
  }
  if (headers || (own && given.headers)) {
    const stays = (/** @type {string} */ name) =>
      !(name in (headers ?? {}) || (own && /^mcp-(name$|param-)/.test(name)));
    const kept = Object.entries(given.headers ?? {}).filter(([name]) => stays(name.toLowerCase()));
    options.headers = { ...Object.fromEntries(kept), ...headers };
  }
  return options;
}
