import { defineApi } from "../define-api.ts";
import { int8, int16, int32, int32OrNone, int64, int64OrNone, list, since, string } from "../codec/types.ts";
import { KafkaError } from "../errors.ts";
import { usesTopicEpochs, epochOf, isOfAnotherTopic } from "../leader-epochs.ts";
import { eachPartition } from "../per-item-errors.ts";

/** What a negative timestamp asks for, and from which version. Nothing is tiered, so the whole log counts as local. */
const SPECIAL_TIMES = new Map<number, { wants: "latest" | "earliest" | "newest" | "tiered"; firstVersion: number }>([
  [-1, { wants: "latest", firstVersion: 1 }],
  [-2, { wants: "earliest", firstVersion: 1 }],
  [-3, { wants: "newest", firstVersion: 7 }],
  [-4, { wants: "earliest", firstVersion: 8 }],
  [-5, { wants: "tiered", firstVersion: 9 }],
  [-6, { wants: "tiered", firstVersion: 11 }],
]);

export const listOffsets = defineApi(
  {
    key: 2,
    name: "ListOffsets",
    versions: [1, 11],
    flexibleFrom: 6,
    request: {
      replicaId: int32,
      isolationLevel: since(2, int8),
      topics: list({
        name: string,
        partitions: list({ partition: int32, leaderEpoch: since(4, int32), timestamp: int64 }),
      }),
      timeoutMs: since(10, int32),
    },
    response: {
      throttleMs: since(2, int32),
      topics: list({
        name: string,
        partitions: list({
          partition: int32,
          errorCode: int16,
          timestamp: int64OrNone,
          offset: int64OrNone,
          leaderEpoch: since(4, int32OrNone),
        }),
      }),
    },
  },
  async ({ topics, isolationLevel }, call) => ({
    topics: await eachPartition(call, topics, async (name, { partition, timestamp }) => {
      const { fetcher, context } = call.bucketlog;
      call.grants.require("any", "topic", name);
      const { wants, firstVersion = Infinity } = SPECIAL_TIMES.get(timestamp) ?? {};
      if (timestamp < 0 && call.version < firstVersion) throw new KafkaError("UNSUPPORTED_VERSION");
      const from = wants === undefined ? timestamp : wants === "newest" ? wants : undefined;
      const readsUncommitted = isolationLevel === 0;
      const { earliest, latest, stable, found, topic } = await fetcher.offsets(name, partition, from, {
        readsUncommitted,
      });
      const end = readsUncommitted ? latest : stable;
      const offset = wants === "latest" ? end : wants === "earliest" ? earliest : found?.offset;
      const leaderEpoch = offset !== undefined && usesTopicEpochs(context) ? epochOf(topic) : undefined;
      return { offset, timestamp: found?.timestamp, leaderEpoch };
    }),
  }),
);

/** A log is never truncated, so the current epoch ends at the log's end. A deleted topic's epoch ends at offset 0. */
export const offsetForLeaderEpoch = defineApi(
  {
    key: 23,
    name: "OffsetForLeaderEpoch",
    versions: [2, 4],
    flexibleFrom: 4,
    request: {
      replicaId: since(3, int32),
      topics: list({
        name: string,
        partitions: list({ partition: int32, currentLeaderEpoch: int32, leaderEpoch: int32 }),
      }),
    },
    response: {
      throttleMs: int32,
      topics: list({
        name: string,
        partitions: list({ errorCode: int16, partition: int32, leaderEpoch: int32OrNone, endOffset: int64OrNone }),
      }),
    },
  },
  async ({ topics }, call) => ({
    topics: await eachPartition(call, topics, async (name, { partition, leaderEpoch }) => {
      call.grants.require("any", "topic", name);
      const { latest, topic } = await call.bucketlog.fetcher.offsets(name, partition);
      return leaderEpoch < 0
        ? undefined
        : { leaderEpoch, endOffset: isOfAnotherTopic(leaderEpoch, topic) ? 0 : latest };
    }),
  }),
);
