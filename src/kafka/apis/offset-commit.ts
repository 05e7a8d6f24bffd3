import { NEEDS, requireOffsetCommit } from "../../auth/required-permissions.ts";
import { MAX_COMMIT_METADATA_LENGTH, type OffsetCommit } from "../../groups/commands.ts";
import { between, int16, int32, int32OrNone, int64, list, maybeString, since, string } from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { groupNameOf } from "../empty-group-id.ts";
import { attempt, ERROR, FOR_GROUPS, KafkaError } from "../errors.ts";
import { type GroupTranslations, onGroup } from "../group-errors.ts";
import { eachPartition, partitionErrors } from "../per-item-errors.ts";
import { nameOrId, resolveTopics } from "../topic-ids.ts";
import { transactorOf, withProducers } from "../transactions.ts";

const CONNECTION_ID_DIGITS = 12;

/** Offsets do not expire, and their leader epochs are not stored, since a log is never truncated. */
export const offsetCommit = defineApi(
  {
    key: 8,
    name: "OffsetCommit",
    versions: [1, 10],
    flexibleFrom: 8,
    request: {
      group: string,
      generation: int32OrNone,
      memberId: string,
      instanceId: since(7, maybeString),
      retentionMs: between(2, 4, int64),
      topics: list({
        ...nameOrId(10),
        partitions: list({
          partition: int32,
          offset: int64,
          timeMs: between(1, 1, int64),
          leaderEpoch: since(6, int32),
          metadata: maybeString,
        }),
      }),
    },
    response: {
      throttleMs: since(3, int32),
      topics: list({ ...nameOrId(10), partitions: list({ partition: int32, errorCode: int16 }) }),
    },
  },
  async ({ group: id, topics: asked, ...member }, call) => {
    const usesIds = call.version >= 10;
    const { topics, withIds } = await resolveTopics(call, asked, { usesIds, translations: FOR_GROUPS });
    const group = groupNameOf(id);
    const { peer, bucketlog } = call;
    const connectionId = (peer.connectionId ??= bucketlog.context.runtime.newId().slice(-CONNECTION_ID_DIGITS));
    const authorise = (topic: string): void => requireOffsetCommit(call.grants, group, member.generation, topic);
    const committed = await commitEach(
      call,
      group,
      topics,
      authorise,
      (offsets) =>
        bucketlog.coordinator.commit(group, member, offsets, { ...call, connectionId }).catch((error: unknown) => {
          // This commit may still take effect. A new id forces the next to be written, even if its offset is unchanged.
          peer.connectionId = undefined;
          throw error;
        }),
      call.version >= 9 ? { group_not_found: "GROUP_ID_NOT_FOUND" } : {},
    );
    return { topics: withIds(committed.topics) };
  },
);

export const txnOffsetCommit = defineApi(
  {
    key: 28,
    name: "TxnOffsetCommit",
    versions: [0, 5],
    flexibleFrom: 3,
    request: {
      transactionalId: string,
      group: string,
      producerId: int64,
      epoch: int16,
      generation: since(3, int32OrNone),
      memberId: since(3, string),
      instanceId: since(3, maybeString),
      topics: list({
        name: string,
        partitions: list({ partition: int32, offset: int64, leaderEpoch: since(2, int32), metadata: maybeString }),
      }),
    },
    response: { throttleMs: int32, topics: partitionErrors },
  },
  (request, call) => {
    const { transactionalId, generation, memberId, instanceId } = request;
    const group = groupNameOf(request.group);
    const authorise = (topic: string): void => {
      call.grants.require(...NEEDS.useTransactionalId, transactionalId);
      call.grants.require(...NEEDS.joinGroup, group);
      call.grants.require(...NEEDS.readTopic, topic);
    };
    const by = transactorOf(request, call.version >= 5);
    return commitEach(
      call,
      group,
      request.topics,
      authorise,
      (offsets) =>
        withProducers(call, transactionalId, (producers) =>
          producers.commitOffsets(by, { group, generation, memberId, instanceId }, offsets, call),
        ),
      { stale_epoch: "ILLEGAL_GENERATION" },
    );
  },
);

/** Checks each partition by itself, and then commits all those that pass together. */
async function commitEach(
  call: Call,
  group: string,
  topics: { name: string; partitions: { partition: number; offset: number; metadata: string | null }[] }[],
  authorise: (topic: string) => void,
  commit: (offsets: OffsetCommit[]) => Promise<unknown>,
  ofApi: GroupTranslations = {},
) {
  const checked = await eachPartition(
    call,
    topics,
    (topic, { partition, offset, metadata }) => {
      authorise(topic);
      if ((metadata?.length ?? 0) > MAX_COMMIT_METADATA_LENGTH) throw new KafkaError("OFFSET_METADATA_TOO_LARGE");
      const valid = {
        topic,
        partition,
        offset: Math.min(offset, Number.MAX_SAFE_INTEGER),
        ...(metadata && { metadata }),
      };
      return call.bucketlog.topics.using(topic, partition, () => Promise.resolve({ valid }));
    },
    FOR_GROUPS,
  );
  const offsets = checked.flatMap(({ partitions }) => partitions.flatMap(({ valid }) => valid ?? []));
  const translations = {
    too_large: "INVALID_COMMIT_OFFSET_SIZE",
    group_not_found: "ILLEGAL_GENERATION",
    ...ofApi,
  } as const;
  const outcome =
    offsets.length > 0 ? await onGroup(call, group, () => commit(offsets).then(() => undefined), translations) : {};
  return {
    topics: checked.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map((one) => ({ ...outcome, ...one })),
    })),
  };
}

export const offsetDelete = defineApi(
  {
    key: 47,
    name: "OffsetDelete",
    versions: [0, 0],
    flexibleFrom: Infinity,
    request: { group: string, topics: list({ name: string, partitions: list({ partition: int32 }) }) },
    response: { errorCode: int16, throttleMs: int32, topics: partitionErrors },
  },
  ({ group, topics }, call) =>
    attempt(
      call,
      async () => {
        const { groups, coordinator } = call.bucketlog;
        call.grants.require(...NEEDS.resetOffsets, group);
        await coordinator.describe(group, call);
        const answered = await eachPartition(
          call,
          topics,
          (topic, { partition }) => groups.deleteOffset(group, { topic, partition }, call),
          { ...FOR_GROUPS, group_active: "GROUP_SUBSCRIBED_TO_TOPIC" },
        );
        // Clients retry only for an error of the whole request.
        const codes = answered.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode));
        const errorCode = [ERROR.COORDINATOR_LOAD_IN_PROGRESS, ERROR.COORDINATOR_NOT_AVAILABLE].find((code) =>
          codes.includes(code),
        );
        return { errorCode, topics: answered };
      },
      FOR_GROUPS,
    ),
);
