// JWTs, over HTTP and as OAUTHBEARER.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateKeyPair, UnsecuredJWT } from "jose";
import { expect, test } from "vitest";
import { MINUTE_MS } from "../../src/base/sizes.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { tokenIssuerOf } from "../../src/cli/jwt-flags.ts";
import { createApp } from "../../src/http/app.ts";
import { allow } from "../suites/access.js";
import { apiOver } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { newIssuer, trusting } from "../support/issuer.js";
import { errorsIn, newClient } from "../support/kafka-client.js";
import { newBroker } from "../support/kafka.js";
import { World } from "../support/world.js";

async function withIssuer() {
  const [issuer, clock] = [await newIssuer(), { skewMs: 0 }];
  const world = new World({ ...systemRuntime, nowMs: () => Date.now() + clock.skewMs });
  const broker = await newBroker({ world, processOptions: trusting(issuer), keyless: "nobody" });
  await broker.process.topics.create({ name: "t" });
  await broker.process.roles.grant("jwt:billing", "manual", [allow("read:topic:t")]);
  const app = createApp(broker.process, { keyless: "nobody" });
  async function connect() {
    const client = await newClient(broker.server.port);
    return {
      bear: (token, as = "") => client.logIn("OAUTHBEARER", `n,${as && `a=${as}`},\x01auth=Bearer ${token}\x01\x01`),
      look: () =>
        client.ask("Metadata", { topics: [{ name: "t" }] }).then((answer) => (answer ? errorsIn(answer) : "closed")),
    };
  }
  return {
    ...broker,
    issuer,
    clock,
    connect,
    overHttp: (token) => apiOver(app.request, "", token).get("/v1/topics/t"),
  };
}

test("a token has its subject's permissions, over HTTP and Kafka alike, and the key set is fetched once", async () => {
  const { issuer, overHttp, connect, process } = await withIssuer();
  const [known, other] = [await issuer.sign("billing"), await issuer.sign("Billing")];
  const [first, second] = [await connect(), await connect()];
  expect(await first.bear(known, "billing")).toMatchObject({
    errorCode: 0,
    sessionLifetimeMs: expect.closeTo(60 * MINUTE_MS, -5),
  });
  await second.bear(other);
  expect([await first.look(), await second.look()]).toEqual([[], ["TOPIC_AUTHORIZATION_FAILED"]]);
  expect([(await overHttp(known)).status, (await overHttp(other)).body.detail]).toEqual([
    200,
    expect.stringContaining('Subject "Billing" has no permission'),
  ]);
  await process.roles.withdraw("jwt:billing", "manual");
  expect([await first.look(), (await overHttp(known)).status, issuer.keyRequests]).toEqual([
    ["TOPIC_AUTHORIZATION_FAILED"],
    403,
    1,
  ]);
});

test("Amazon Cognito's access tokens name their audience as client_id", async () => {
  const { issuer, overHttp } = await withIssuer();
  const statusWith = async (claims) => (await overHttp(await issuer.sign("billing", { claims }))).status;
  expect([
    await statusWith({ aud: undefined, client_id: "bucketlog" }),
    await statusWith({ aud: "other", client_id: "bucketlog" }),
  ]).toEqual([200, 401]);
});

test.each([
  ["another issuer", { claims: { iss: "https://other.example" } }, /issuer must be/],
  ["another audience", { claims: { aud: ["a", "b"] } }, /audience must include "bucketlog"/],
  ["no expiry", { claims: { exp: undefined } }, /"exp" is missing/],
  ["an expiry that has just passed", { lifetimeSeconds: -1 }, /expired at/],
  ["an expiry long ago", { lifetimeSeconds: -9999 }, /expired at/],
  ["a start in the future", { claims: { nbf: 4e9 } }, /"nbf" is not valid now/],
  ["a subject that is no text", { claims: { sub: 7 } }, /subject must be/],
  ["a line break in its subject", { claims: { sub: "a\nb" } }, /subject must be/],
  [
    "another key",
    async () => ({ key: (await generateKeyPair("ES256")).privateKey }),
    /not signed by one of the issuer's keys/,
  ],
  ["an unknown key id", { header: { kid: "other" } }, /not signed by one/],
  ["a shared secret", { header: { alg: "HS256" }, key: new Uint8Array(32) }, /not signed by one/],
])("a token with %s is refused, and its holder is told why", async (_, options, cause) => {
  const { issuer, overHttp, connect } = await withIssuer();
  const token = await issuer.sign("billing", typeof options === "function" ? await options() : options);
  const client = await connect();
  expect(await overHttp(token)).toMatchObject({ status: 401, body: { detail: expect.stringMatching(cause) } });
  expect([await client.bear(token), await client.look()]).toMatchObject([
    { errorCode: 58, errorMessage: expect.stringMatching(cause) },
    "closed",
  ]);
});

test("an unsigned token, a key, or another's authorization id does not log in", async () => {
  const { issuer, overHttp, connect } = await withIssuer();
  const unsigned = new UnsecuredJWT({ iss: issuer.name, aud: issuer.audience, sub: "billing", exp: 4e9 }).encode();
  expect((await overHttp(unsigned)).status).toBe(401);
  for (const login of [[unsigned], ["blk_0123456789abcdef0123456789abcdef"], [await issuer.sign("billing"), "root"]])
    expect(errorsIn(await (await connect()).bear(...login))).toEqual(["SASL_AUTHENTICATION_FAILED"]);
});

test("a connection ends with its token, unless it logs in again as the same subject, even after that", async () => {
  const { issuer, connect, clock, world, overHttp } = await withIssuer();
  const [brief, longer] = [await issuer.sign("billing", { lifetimeSeconds: 30 }), await issuer.sign("billing")];
  const [expired, renewed, changed] = [await connect(), await connect(), await connect()];
  for (const client of [expired, renewed, changed]) await client.bear(brief);
  clock.skewMs = 31_000;
  expect(errorsIn(await renewed.bear(longer))).toEqual([]);
  expect((await changed.bear(await issuer.sign("other"))).errorMessage).toMatch(/only as the same caller/);
  expect([await expired.look(), await renewed.look(), await changed.look(), (await overHttp(brief)).status]).toEqual([
    "closed",
    [],
    "closed",
    401,
  ]);
  expect([world.warnings.join().includes("This token expired at"), world.warnings.join().includes(brief)]).toEqual([
    true,
    false,
  ]);
});

test("a key set that cannot be fetched is the server's trouble, and passes", async () => {
  const { issuer, overHttp, connect, clock } = await withIssuer();
  const token = await issuer.sign("billing");
  issuer.isDown = true;
  expect(await overHttp(token)).toMatchObject({ status: 503, body: { retriable: true } });
  expect(await (await connect()).bear(token)).toBeUndefined();
  expect(issuer.keyRequests).toBe(1);
  issuer.isDown = false;
  clock.skewMs += 5000;
  expect((await overHttp(token)).status).toBe(200);
});

test("without an issuer, OAUTHBEARER is not offered", async () => {
  const { ask } = await newClient((await newBroker()).server.port);
  expect(await ask("SaslHandshake", { mechanism: "OAUTHBEARER" })).toEqual({
    errorCode: 33,
    mechanisms: ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
  });
});

test("the flags take a key set from a safe URL or a file, and name what is wrong with it", async () => {
  const { keySet } = await newIssuer();
  const flags = (jwtKeySet) => ({ jwtIssuer: "i", jwtAudience: "a", jwtKeySet });
  const saved = (contents) => {
    const path = join(scratchFolder(), "keys.json");
    writeFileSync(path, contents);
    return flags(path);
  };
  expect(tokenIssuerOf(saved(`\ufeff${JSON.stringify(keySet, null, 2).replaceAll("\n", "\r\n")}`)).keySet).toEqual(
    keySet,
  );
  for (const [given, cause] of [
    [flags(undefined), /give all of/],
    [flags("http://issuer.example/keys"), /must be an https URL/],
    [{ ...flags("https://issuer.example/keys"), allowKeyless: true }, /leave out --allow-keyless/],
    [saved(Buffer.from(`\ufeff${JSON.stringify(keySet)}`, "utf16le")), /as JSON in UTF-8/],
    [saved(JSON.stringify({ keys: [{ ...keySet.keys[0], kty: "ec" }] })), /kty is "ec"/],
    [saved(JSON.stringify(keySet.keys[0])), /not a JSON Web Key Set/],
    [saved(JSON.stringify({ keys: [{ ...keySet.keys[0], d: "private" }] })), /only public keys/],
  ])
    expect(() => tokenIssuerOf(given)).toThrow(cause);
});
