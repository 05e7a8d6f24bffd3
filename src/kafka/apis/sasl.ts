import { defineApi } from "../define-api.ts";
import { array, bytes, int16, int64, maybeString, since, string } from "../codec/types.ts";
import { attempt, failureOf, KafkaError } from "../errors.ts";

export const saslHandshake = defineApi(
  {
    key: 17,
    name: "SaslHandshake",
    versions: [0, 1],
    flexibleFrom: Infinity,
    isPublic: true,
    request: { mechanism: string },
    response: { errorCode: int16, mechanisms: array(string) },
  },
  async ({ mechanism }, call) => {
    const choose = (): undefined => {
      call.login.choose(mechanism, call.version === 0);
    };
    return { ...(await attempt(call, choose)), mechanisms: call.login.mechanisms };
  },
);

export const saslAuthenticate = defineApi(
  {
    key: 36,
    name: "SaslAuthenticate",
    versions: [0, 2],
    flexibleFrom: 2,
    isPublic: true,
    request: { token: bytes },
    response: { errorCode: int16, errorMessage: maybeString, token: bytes, sessionLifetimeMs: since(1, int64) },
  },
  async ({ token }, call) => {
    try {
      return { token: await call.login.step(token), sessionLifetimeMs: call.login.lifetimeMs };
    } catch (error) {
      // Clients treat any error code here as fatal, but retry after a closed connection, so other failures close it.
      if (!(error instanceof KafkaError)) throw error;
      return failureOf(error, call);
    }
  },
);
