import { orIf } from "../../base/errors.ts";
import { defineApi } from "../define-api.ts";
import {
  array,
  between,
  int16,
  int32,
  int64,
  int64OrNone,
  list,
  maybeString,
  since,
  string,
  uuid,
} from "../codec/types.ts";
import { FOR_ADMIN, KafkaError } from "../errors.ts";
import { eachItem, eachPartition } from "../per-item-errors.ts";
import { topicOfId } from "../topic-ids.ts";

const LATEST = -1;

export const deleteTopics = defineApi(
  {
    key: 20,
    name: "DeleteTopics",
    versions: [0, 6],
    flexibleFrom: 4,
    request: {
      topics: since(6, list({ name: maybeString, id: uuid })),
      names: between(0, 5, array(string)),
      timeoutMs: int32,
    },
    response: {
      throttleMs: since(1, int32),
      topics: list({ name: maybeString, id: since(6, uuid), errorCode: int16, errorMessage: since(5, maybeString) }),
    },
  },
  async ({ topics, names }, call) => ({
    topics: await eachItem(
      call,
      [...topics, ...names.map((name) => ({ name, id: uuid.fallback }))],
      ({ name, id }) => ({ name, id }),
      async ({ name: given, id: givenId }) => {
        if ((given === null) === (givenId === uuid.fallback))
          throw new KafkaError("INVALID_REQUEST", "Give either a topic's name or its id.");
        const { name, id } = given === null ? await topicOfId(call, givenId) : { name: given, id: undefined };
        call.grants.require("admin", "topic", name);
        const found = await call.bucketlog.topics.lookUp(name).catch(orIf("data_damaged", undefined));
        await call.bucketlog.topics.delete(name, call, id);
        return { name, id: found?.id };
      },
      FOR_ADMIN,
    ),
  }),
);

export const deleteRecords = defineApi(
  {
    key: 21,
    name: "DeleteRecords",
    versions: [0, 2],
    flexibleFrom: 2,
    request: {
      topics: list({ name: string, partitions: list({ partition: int32, offset: int64 }) }),
      timeoutMs: int32,
    },
    response: {
      throttleMs: int32,
      topics: list({
        name: string,
        partitions: list({ partition: int32, startOffset: int64OrNone, errorCode: int16 }),
      }),
    },
  },
  async ({ topics }, call) => ({
    topics: await eachPartition(
      call,
      topics,
      async (name, { partition, offset }) => {
        call.grants.require("admin", "topic", name);
        if (offset < LATEST) throw new KafkaError("OFFSET_OUT_OF_RANGE");
        return {
          startOffset: await call.bucketlog.topics.deleteRecords(
            name,
            partition,
            offset === LATEST ? "latest" : offset,
            call,
          ),
        };
      },
      FOR_ADMIN,
    ),
  }),
);
