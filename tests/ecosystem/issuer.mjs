// A real OAuth issuer, oidc-provider, on an inherited loopback socket: node issuer.mjs KEYS-FILE SOCKET-DESCRIPTOR
// Anyone may log in under any name. A name's tenant is what follows its @. Resources that end in "opaque" get opaque tokens.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider, { errors } from "oidc-provider";

const [keysFile, descriptor] = process.argv.slice(2);
const SCOPES = ["read", "write", "write-all", "admin"];
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const server = createServer();
await new Promise((ready) => server.listen({ fd: Number(descriptor) }, ready));

const machine = (client_id) => ({ client_id, client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] });
const resourceServer = (context, resource) => ({
  scope: SCOPES.join(" "),
  accessTokenFormat: resource.endsWith("opaque") ? "opaque" : "jwt",
  accessTokenTTL: Number(process.env.TOKEN_S ?? 600),
});
const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  jwks: JSON.parse(readFileSync(keysFile)),
  scopes: ["openid", "offline_access", ...SCOPES],
  clients: [...["a@acme", "b@acme", "c@globex"].map(machine), { ...machine("gateway"), grant_types: ["client_credentials", EXCHANGE] }],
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
      getResourceServerInfo: resourceServer,
    },
  },
});
// It has no token exchange of its own. This one takes the subject's token on trust, and refuses the tenant globex.
provider.registerGrantType(
  EXCHANGE,
  async (context) => {
    const { subject_token, subject_token_type, resource, scope } = context.oidc.params;
    const subject = JSON.parse(Buffer.from(subject_token.split(".")[1], "base64url"));
    if (subject.org === "globex" || !subject_token_type.endsWith(":access_token")) throw new errors.InvalidGrant("not allowed");
    const token = new provider.AccessToken({ accountId: subject.sub, client: context.oidc.client, scope });
    token.resourceServer = new provider.ResourceServer(resource, resourceServer(context, resource));
    context.body = { access_token: await token.save(), issued_token_type: subject_token_type, token_type: "Bearer", expires_in: token.expiration };
  },
  ["subject_token", "subject_token_type", "requested_token_type", "resource", "scope"],
);
server.on("request", provider.callback());
server.on("request", (request) => console.log("asked", request.url.split("?")[0]));
