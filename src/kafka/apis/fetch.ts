import { required } from "../../base/errors.ts";
import type { BatchSource } from "../../fetch/batch-fetcher.ts";
import { Batch } from "../../records/batch.ts";
import type { Topic } from "../../topics/topic.ts";
import { defineApi } from "../define-api.ts";
import {
  array,
  between,
  bytes,
  int16,
  int32,
  int32OrNone,
  int64,
  int64OrNone,
  int8,
  list,
  nullable,
  since,
  string,
} from "../codec/types.ts";
import { ERROR, failureOf, KafkaError } from "../errors.ts";
import { batchAcrossGap } from "../compaction-gaps.ts";
import { epochOf, isOfAnotherTopic, usesTopicEpochs } from "../leader-epochs.ts";
import { MAX_FETCH_BYTES, MAX_FETCH_WAIT_MS } from "../limits.ts";
import { redirectToRack } from "../preferred-replicas.ts";
import { nameOrId, resolveTopics, unknownTopicId } from "../topic-ids.ts";

const BY_ID = { topic_not_found: "UNKNOWN_TOPIC_ID" } as const;

/** There are no fetch sessions, so every fetch is a full fetch. Any server can serve any partition. */
export const fetch = defineApi(
  {
    key: 1,
    name: "Fetch",
    versions: [4, 18],
    flexibleFrom: 12,
    request: {
      replicaId: between(0, 14, int32),
      waitMs: int32,
      minBytes: int32,
      maxBytes: int32,
      isolationLevel: int8,
      sessionId: since(7, int32),
      sessionEpoch: since(7, int32OrNone),
      topics: list({
        ...nameOrId(13),
        partitions: list({
          partition: int32,
          leaderEpoch: since(9, int32),
          offset: int64,
          lastFetchedEpoch: since(12, int32),
          startOffset: since(5, int64),
          maxBytes: int32,
        }),
      }),
      forgotten: since(7, list({ ...nameOrId(13), partitions: array(int32) })),
      rack: since(11, string),
    },
    response: {
      throttleMs: int32,
      errorCode: since(7, int16),
      sessionId: since(7, int32),
      topics: list({
        ...nameOrId(13),
        partitions: list({
          partition: int32,
          errorCode: int16,
          highWatermark: int64OrNone,
          lastStableOffset: int64OrNone,
          startOffset: since(5, int64OrNone),
          abortedTransactions: nullable(list({ producerId: int64, firstOffset: int64 })),
          preferredReplica: since(11, int32OrNone),
          records: bytes,
        }),
      }),
    },
  },
  async ({ topics: wanted, sessionEpoch, isolationLevel, waitMs, minBytes, maxBytes, rack }, call) => {
    if (sessionEpoch > 0 || sessionEpoch < -1) return { errorCode: ERROR.FETCH_SESSION_ID_NOT_FOUND };
    const usesIds = call.version >= 13;
    const { topics, withIds } = await resolveTopics(call, wanted, { usesIds, mayBeDeleted: true });
    const redirect = rack && (await redirectToRack(call, rack, topics));
    if (redirect) return { topics: withIds(redirect.topics) };
    const leaderEpochOf = (topic: Topic): number | undefined =>
      call.version >= 9 && usesTopicEpochs(call.bucketlog.context) ? epochOf(topic) : undefined;
    const asked = topics.map(({ name, id, partitions }) => ({
      name,
      id,
      sources: partitions.map(({ partition, offset, maxBytes, leaderEpoch }): BatchSource => ({
        topic: name,
        partition,
        offset,
        maxBytes,
        continues: (topic) => call.positions.continues({ topic: name, partition, offset }, topic.id),
        checkTopic(topic) {
          if (usesIds && topic.id !== id) throw unknownTopicId();
          if (isOfAnotherTopic(leaderEpoch, topic)) throw new KafkaError("FENCED_LEADER_EPOCH");
          call.positions.check({ topic: name, partition, offset }, topic.id);
        },
      })),
    }));
    const fetched = await call.bucketlog.batchFetcher.fetch(
      asked.flatMap(({ sources }) => sources),
      {
        minBytes,
        maxBytes: Math.min(maxBytes, MAX_FETCH_BYTES),
        waitMs: Math.min(waitMs, MAX_FETCH_WAIT_MS),
        readsUncommitted: isolationLevel === 0,
        signal: call.signal,
        reservation: call.reservation,
        check: (topic) => call.grants.require("read", "topic", topic),
        leaderEpochOf,
      },
    );
    // The key may have been revoked, or lost a permission, during the wait.
    const grants = await call.login.grants({ mayHaveExpired: true });
    if (!grants) return undefined;

    const answerFor = (source: BatchSource) => {
      const {
        batches,
        nextOffset,
        topic,
        earliest,
        latest,
        stable,
        aborted = [],
        error,
      } = required(fetched.get(source), "a result");
      if (error !== undefined || !topic)
        return { partition: source.partition, ...failureOf(error, call, usesIds ? BY_ID : undefined) };
      if (!grants.allow("read", "topic", source.topic))
        return { partition: source.partition, errorCode: ERROR.TOPIC_AUTHORIZATION_FAILED };
      call.positions.note(source, topic.id, nextOffset);
      const isGap = batches.length === 0 && nextOffset > source.offset;
      const gap = isGap && new Batch(batchAcrossGap(call.version, source.offset, nextOffset));
      const abortedTransactions = aborted.map(([producerId, firstOffset]) => ({ producerId, firstOffset }));
      return {
        partition: source.partition,
        highWatermark: latest,
        lastStableOffset: stable,
        startOffset: earliest,
        abortedTransactions: isolationLevel === 0 ? null : abortedTransactions,
        records: gap ? gap.inParts(leaderEpochOf(topic)) : batches,
      };
    };
    return {
      topics: withIds(asked.map(({ name, id, sources }) => ({ name, id, partitions: sources.map(answerFor) }))),
    };
  },
);
