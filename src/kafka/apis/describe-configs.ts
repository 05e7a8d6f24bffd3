import { NEEDS } from "../../auth/required-permissions.ts";
import { distinctBy } from "../../base/collections.ts";
import { type Call, defineApi } from "../define-api.ts";
import { array, atMost, bool, int8, int16, int32, list, maybeString, nullable, since, string } from "../codec/types.ts";
import { type ConfigEntry, configTarget, RESOURCE } from "../configs.ts";
import { attempt, CHECKING_NAMES, FOR_ADMIN, KafkaError } from "../errors.ts";
import { MAX_RESOURCES } from "../limits.ts";
import { eachItem } from "../per-item-errors.ts";

const TYPE = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7 };
/** The whole numbers that Kafka keeps in 32 bits. */
const INT_SETTINGS =
  /^(?:group|consumer|share|num|node|broker|offsets?|transaction)\.|(?:replicas|factor|hours|minutes|(?:message|segment|interval|max)\.bytes)$/;

function typeOf({ name, value }: ConfigEntry): number {
  if (name.endsWith("cleanup.policy")) return TYPE.list;
  if (name.endsWith("ratio")) return TYPE.double;
  if (/^-?\d+$/.test(value)) return INT_SETTINGS.test(name) ? TYPE.int : TYPE.long;
  return /^(?:true|false)$/.test(value) ? TYPE.boolean : TYPE.string;
}

export const describeConfigs = defineApi(
  {
    key: 32,
    name: "DescribeConfigs",
    versions: [1, 4],
    flexibleFrom: 4,
    request: {
      resources: atMost(MAX_RESOURCES, list({ type: int8, name: string, keys: nullable(array(string)) })),
      includeSynonyms: bool,
      includeDocumentation: since(3, bool),
    },
    response: {
      throttleMs: int32,
      resources: list({
        errorCode: int16,
        errorMessage: maybeString,
        type: int8,
        name: string,
        configs: list({
          name: string,
          value: maybeString,
          readOnly: bool,
          source: int8,
          isSensitive: bool,
          synonyms: list({ name: string, value: maybeString, source: int8 }),
          type: since(3, int8),
          documentation: since(3, maybeString),
        }),
      }),
    },
  },
  async ({ resources, includeSynonyms }, call) => ({
    resources: await eachItem(
      call,
      distinctBy(resources, ({ type, name }) => `${type} ${name}`),
      ({ type, name }) => ({ type, name }),
      async ({ type, name, keys }) => {
        const { entries } = await configTarget(call, type, name, "read");
        const wanted = entries.filter((entry) => !keys?.length || keys.includes(entry.name));
        return {
          configs: wanted.map((entry) => ({ ...entry, type: typeOf(entry), synonyms: includeSynonyms ? [entry] : [] })),
        };
      },
      { ...FOR_ADMIN, ...CHECKING_NAMES },
    ),
  }),
);

/** Version 0 lists only subscriptions to clients' metrics, of which there are none. */
export const listConfigResources = defineApi(
  {
    key: 74,
    name: "ListConfigResources",
    versions: [0, 1],
    flexibleFrom: 0,
    request: { types: since(1, array(int8)) },
    response: { throttleMs: int32, errorCode: int16, resources: list({ name: string, type: since(1, int8) }) },
  },
  ({ types }, call) =>
    attempt(
      call,
      async () => {
        call.grants.require("read", "cluster");
        const known = Object.values(RESOURCE);
        if (types.some((type) => !known.includes(type))) throw new KafkaError("UNSUPPORTED_VERSION");
        const wanted = call.version === 0 ? [] : known.filter((type) => types.length === 0 || types.includes(type));
        const byType = await Promise.all(
          wanted.map(async (type) => (await namesOf(call, type)).map((name) => ({ name, type }))),
        );
        return { resources: byType.flat() };
      },
      FOR_ADMIN,
    ),
);

async function namesOf({ bucketlog, brokers, grants }: Call, type: number): Promise<string[]> {
  if (type === RESOURCE.broker) return (await brokers.current()).all.map(({ nodeId }) => `${nodeId}`);
  if (type === RESOURCE.group)
    return (await bucketlog.groupSettings.names()).filter((name) => grants.allow(...NEEDS.seeGroup, name));
  if (type !== RESOURCE.topic) return [];
  const { topics } = await bucketlog.topics.list(Infinity, undefined, (name) => grants.allow(...NEEDS.seeTopic, name));
  return topics.map(({ name }) => name);
}
