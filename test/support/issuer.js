import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { onTestFinished } from "vitest";

/** An issuer of JWTs on loopback. `/keys` has its key set, and `/token` gives a token whose subject is the client's id. */
export async function newIssuer(defaults) {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const issuer = {
    name: "https://issuer.example",
    audience: "bucketlog",
    keySet: { keys: [{ ...(await exportJWK(publicKey)), kid: "first" }] },
    issued: [],
    keyRequests: 0,
    isDown: false,
    sign(sub, options) {
      const { lifetimeSeconds = 3600, claims, header, key = privateKey } = { ...defaults, ...options };
      const iat = Math.floor(Date.now() / 1000);
      return new SignJWT({ iss: issuer.name, aud: issuer.audience, sub, iat, exp: iat + lifetimeSeconds, ...claims })
        .setProtectedHeader({ alg: "ES256", kid: "first", ...header })
        .sign(key);
    },
  };
  const server = createServer(async (request, response) => {
    const answer = (body) =>
      response.writeHead(issuer.isDown ? 500 : 200, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/keys") return answer((issuer.keyRequests++, issuer.keySet));
    const [clientId] = atob(request.headers.authorization.slice("Basic ".length)).split(":");
    issuer.issued.push(await issuer.sign(clientId));
    answer({ access_token: issuer.issued.at(-1), token_type: "Bearer" });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(issuer, { url: `http://127.0.0.1:${server.address().port}` });
}

/** The options of a process that accepts the issuer's tokens. */
export const trusting = ({ name, audience, url }) => ({
  tokenIssuer: { issuer: name, audience, keySet: `${url}/keys` },
});
