import { NEEDS } from "../../auth/required-permissions.ts";
import { groupBy } from "../../base/collections.ts";
import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { MAX_PARTITIONS, topicExists } from "../../topics/topic.ts";
import { defineApi } from "../define-api.ts";
import {
  array,
  atMost,
  bool,
  int8,
  int16,
  int32,
  int32OrNone,
  list,
  maybeString,
  nullable,
  orElse,
  since,
  string,
  uuid,
} from "../codec/types.ts";
import { topicConfigs } from "../configs.ts";
import { CHECKING_NAMES, FOR_ADMIN, KafkaError } from "../errors.ts";
import { MAX_RESOURCES } from "../limits.ts";
import { eachItem, onlyOne } from "../per-item-errors.ts";

const DEFAULT = -1;

function checkCount(count: number): void {
  if (count < 1 || count > MAX_PARTITIONS) throw invalid("partitions", `there must be 1 to ${MAX_PARTITIONS}.`);
}

/** Any replication factor is accepted. Replica assignments only set the partition count. */
export const createTopics = defineApi(
  {
    key: 19,
    name: "CreateTopics",
    versions: [0, 7],
    flexibleFrom: 5,
    request: {
      topics: atMost(
        MAX_RESOURCES,
        list({
          name: string,
          partitionCount: int32,
          replicationFactor: int16,
          assignments: list({ partition: int32, brokers: array(int32) }),
          configs: list({ name: string, value: maybeString }),
        }),
      ),
      timeoutMs: int32,
      validateOnly: since(1, bool),
    },
    response: {
      throttleMs: since(2, int32),
      topics: list({
        name: string,
        id: since(7, uuid),
        errorCode: int16,
        errorMessage: since(1, maybeString),
        partitionCount: since(5, int32OrNone),
        replicationFactor: since(5, orElse(int16, -1)),
        configs: since(5, list({ name: string, value: maybeString, readOnly: bool, source: int8, isSensitive: bool })),
      }),
    },
  },
  async ({ topics: asked, validateOnly }, call) => ({
    topics: await eachItem(
      call,
      [...groupBy(asked, ({ name }) => name)],
      ([name]) => ({ name }),
      async ([name, own]) => {
        const { topics } = call.bucketlog;
        call.grants.require(...NEEDS.createTopic, name);
        const { partitionCount, replicationFactor, assignments, configs } = onlyOne(own);
        const unset = configs.find(({ value }) => value === null);
        if (unset) throw invalid("config", `${quote(unset.name)} needs a value.`);
        const partitions = assignments.length || (partitionCount === DEFAULT ? undefined : partitionCount);
        checkCount(partitions ?? 1);
        if (replicationFactor < 1 && replicationFactor !== DEFAULT)
          throw new KafkaError("INVALID_REPLICATION_FACTOR", "It must be at least 1, or -1.");
        const config = Object.fromEntries(configs.map((one) => [one.name, one.value]));
        const wanted = { name, partitions, replicationFactor: Math.max(1, replicationFactor), config };
        if (validateOnly && (await topics.find(name))) throw topicExists(name);
        const topic = await (validateOnly ? topics.draft(wanted) : topics.create(wanted, call));
        return {
          id: topic.id,
          partitionCount: topic.partitionCount,
          replicationFactor: topic.replicationFactor,
          configs: topicConfigs(topic),
        };
      },
      { ...FOR_ADMIN, ...CHECKING_NAMES },
    ),
  }),
);

export const createPartitions = defineApi(
  {
    key: 37,
    name: "CreatePartitions",
    versions: [0, 3],
    flexibleFrom: 2,
    request: {
      topics: list({ name: string, count: int32, assignments: nullable(list({ brokers: array(int32) })) }),
      timeoutMs: int32,
      validateOnly: bool,
    },
    response: { throttleMs: int32, topics: list({ name: string, errorCode: int16, errorMessage: maybeString }) },
  },
  async ({ topics: asked, validateOnly }, call) => ({
    topics: await eachItem(
      call,
      [...groupBy(asked, ({ name }) => name)],
      ([name]) => ({ name }),
      async ([name, own]): Promise<undefined> => {
        const { topics } = call.bucketlog;
        call.grants.require("admin", "topic", name);
        const { count } = onlyOne(own);
        const { partitionCount } = await topics.require(name);
        if (count <= partitionCount)
          throw invalid("partitions", `the topic has ${partitionCount} already. Ask for more.`);
        checkCount(count);
        if (!validateOnly) await topics.change(name, { partitions: count }, call);
      },
      FOR_ADMIN,
    ),
  }),
);
