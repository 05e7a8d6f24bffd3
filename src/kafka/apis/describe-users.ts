// kafka-configs asks both of these when it describes users or clients.
import { SCRAM_ITERATIONS } from "../../auth/credentials.ts";
import { bool, int16, int32, int8, list, maybeString, nullable, string } from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { attempt, ERROR, FOR_ADMIN } from "../errors.ts";

/** Kafka's numbers for SCRAM-SHA-256 and SCRAM-SHA-512. Every key has both. */
const CREDENTIALS = [1, 2].map((mechanism) => ({ mechanism, iterations: SCRAM_ITERATIONS }));

/** There are no quotas. */
export const describeClientQuotas = defineApi(
  {
    key: 48,
    name: "DescribeClientQuotas",
    versions: [0, 1],
    flexibleFrom: 1,
    request: { components: list({ entityType: string, matchType: int8, match: maybeString }), isStrict: bool },
    response: { throttleMs: int32, errorCode: int16, errorMessage: maybeString, entries: nullable(list({})) },
  },
  (_, call) =>
    attempt(call, () => {
      call.grants.require("read", "cluster");
      return { entries: [] };
    }),
);

/** The users are the ids of the keys that have not been revoked. */
export const describeUserScramCredentials = defineApi(
  {
    key: 50,
    name: "DescribeUserScramCredentials",
    versions: [0, 0],
    flexibleFrom: 0,
    request: { users: nullable(list({ name: string })) },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      users: list({
        name: string,
        errorCode: int16,
        errorMessage: maybeString,
        credentials: list({ mechanism: int8, iterations: int32 }),
      }),
    },
  },
  ({ users }, call) =>
    attempt(
      call,
      async () => {
        call.grants.require("admin", "cluster");
        const { keys } = await call.bucketlog.keys.list(Infinity);
        const ids = new Set(keys.flatMap(({ id, revokedAt }) => (revokedAt === null ? id : [])));
        const unknown = { errorCode: ERROR.RESOURCE_NOT_FOUND, errorMessage: "No key has this id." };
        const names = users?.length ? new Set(users.map(({ name }) => name)) : ids;
        return {
          users: Array.from(names, (name) => ({ name, ...(ids.has(name) ? { credentials: CREDENTIALS } : unknown) })),
        };
      },
      FOR_ADMIN,
    ),
);
