// A real OAuth issuer, oidc-provider, on an inherited loopback socket: node issuer.mjs KEYS-FILE SOCKET-DESCRIPTOR
// Anyone may log in under any name. A name's tenant is what follows its @. Resources that end in "opaque" get opaque tokens.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [keysFile, descriptor] = process.argv.slice(2);
const SCOPES = ["read", "write", "write-all", "admin"];
const server = createServer();
await new Promise((ready) => server.listen({ fd: Number(descriptor) }, ready));

const machine = (client_id) => ({ client_id, client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] });
const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  jwks: JSON.parse(readFileSync(keysFile)),
  scopes: ["openid", "offline_access", ...SCOPES],
  clients: ["gateway", "a@acme", "b@acme", "c@globex"].map(machine),
  issueRefreshToken: (context, client) => client.grantTypeAllowed("refresh_token"),
  expiresWithSession: () => false,
  extraTokenClaims: (context, token) => ({ org: (token.accountId ?? token.clientId).split("@")[1] }),
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (context, resource) => ({
        scope: SCOPES.join(" "),
        accessTokenFormat: resource.endsWith("opaque") ? "opaque" : "jwt",
        accessTokenTTL: Number(process.env.TOKEN_S ?? 600),
      }),
    },
  },
});
server.on("request", provider.callback());
server.on("request", (request) => console.log("asked", request.url.split("?")[0]));
