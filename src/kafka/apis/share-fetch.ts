import { NEEDS } from "../../auth/required-permissions.ts";
import { mapLimited } from "../../base/async.ts";
import { checkGroupName, checkPlainName } from "../../groups/group-name.ts";
import { PARALLEL_LANES } from "../../lane/lanes.ts";
import type { AcquiredRun } from "../../share/acquired-batches.ts";
import type { SharedPartitions } from "../../share/share-session.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import {
  array,
  bool,
  bytes,
  int16,
  int32,
  int64,
  int8,
  list,
  maybeString,
  since,
  struct,
  uuid,
} from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { attempt, ERROR, type Failure, failureOf } from "../errors.ts";
import { requireThat } from "../group-assignments.ts";
import { epochOf } from "../leader-epochs.ts";
import { MAX_FETCH_BYTES, MAX_FETCH_WAIT_MS, MAX_SHARE_FETCH_RECORDS } from "../limits.ts";
import { acknowledgedTopics, beginAcknowledging, FOR_SHARING } from "../share-acknowledgements.ts";
import { type OpenSession, SESSION_EPOCH } from "../share-sessions.ts";
import { topicOfId } from "../topic-ids.ts";

const sessionFields = { group: maybeString, memberId: maybeString, epoch: int32 };
/** Any server can serve any partition, so a client is never sent to another. */
const leader = struct({ id: int32, epoch: int32 });

type PartitionAnswer = Partial<Failure> & {
  records?: Buffer[];
  acquired?: AcquiredRun[];
  acknowledgeErrorCode?: number;
  acknowledgeErrorMessage?: string | null;
};

/** A fetch gets at most `maxRecords` in either mode of acquiring, and is answered as soon as it has one. */
export const shareFetch = defineApi(
  {
    key: 78,
    name: "ShareFetch",
    versions: [1, 2],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: {
      ...sessionFields,
      waitMs: int32,
      minBytes: int32,
      maxBytes: int32,
      maxRecords: int32,
      batchSize: int32,
      acquireMode: since(2, int8),
      isRenewal: since(2, bool),
      topics: acknowledgedTopics,
      forgotten: list({ id: uuid, partitions: array(int32) }),
    },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      lockDurationMs: int32,
      topics: list({
        id: uuid,
        partitions: list({
          partition: int32,
          errorCode: int16,
          errorMessage: maybeString,
          acknowledgeErrorCode: int16,
          acknowledgeErrorMessage: maybeString,
          leader,
          records: bytes,
          acquired: list({ firstOffset: int64, lastOffset: int64, deliveryCount: int16 }),
        }),
      }),
      nodes: list({}),
    },
  },
  (request, call) =>
    attempt(call, async () => {
      const { epoch, topics, isRenewal, maxRecords, maxBytes, waitMs, minBytes } = request;
      const { group, memberId } = memberOf(request, call);
      const { shareSessions } = call.groups;
      const hasAcknowledgements = topics.some(({ partitions }) => partitions.some(({ batches }) => batches.length > 0));
      requireThat(epoch !== SESSION_EPOCH.open || !hasAcknowledgements, "A new session has nothing to acknowledge.");
      const asksForNothing = [maxRecords, maxBytes, waitMs, minBytes].every((limit) => limit === 0);
      requireThat(!isRenewal || asksForNothing, "A fetch that renews locks must have all its limits at 0.");
      const open =
        epoch === SESSION_EPOCH.open
          ? shareSessions.open(group, memberId, call.peer)
          : shareSessions.resume(group, memberId, epoch);
      const named = topics.map(({ id, partitions }) => ({
        id,
        partitions: partitions.map(({ partition }) => partition),
      }));
      open.change(named, request.forgotten);

      const answers = new Answers();
      for (const { id, partitions } of named) answers.add(id, partitions, {});
      const finishAcknowledging = await beginAcknowledging(call, open, topics, isRenewal);
      try {
        if (epoch !== SESSION_EPOCH.close && maxRecords > 0) await fetchInto(answers, call, open, request);
      } finally {
        for (const [id, failed] of await finishAcknowledging())
          for (const [partition, { errorCode, errorMessage }] of failed)
            answers.add(id, [partition], { acknowledgeErrorCode: errorCode, acknowledgeErrorMessage: errorMessage });
      }
      const lockDurationMs = await lockDurationOf(call, open);
      if (epoch === SESSION_EPOCH.close) await shareSessions.close(open);
      return { lockDurationMs, topics: answers.toList() };
    }),
);

export const shareAcknowledge = defineApi(
  {
    key: 79,
    name: "ShareAcknowledge",
    versions: [1, 2],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: { ...sessionFields, isRenewal: since(2, bool), topics: acknowledgedTopics },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      lockDurationMs: since(2, int32),
      topics: list({
        id: uuid,
        partitions: list({ partition: int32, errorCode: int16, errorMessage: maybeString, leader }),
      }),
      nodes: list({}),
    },
  },
  (request, call) =>
    attempt(call, async () => {
      const { group, memberId } = memberOf(request, call);
      const open = call.groups.shareSessions.resume(group, memberId, request.epoch);
      const finishAcknowledging = await beginAcknowledging(call, open, request.topics, request.isRenewal);
      const failures = await finishAcknowledging();
      const lockDurationMs = await lockDurationOf(call, open);
      if (request.epoch === SESSION_EPOCH.close) await call.groups.shareSessions.close(open);
      const topics = request.topics.map(({ id, partitions }) => ({
        id,
        partitions: partitions.map(({ partition }) => ({ partition, ...failures.get(id)?.get(partition) })),
      }));
      return { lockDurationMs, topics };
    }),
);

/** A fetch's answer, which several steps each add to. */
class Answers {
  private readonly byTopic = new Map<string, Map<number, PartitionAnswer>>();

  add(id: string, partitions: Iterable<number>, fields: PartitionAnswer): void {
    const own = this.byTopic.get(id) ?? new Map<number, PartitionAnswer>();
    for (const partition of partitions) own.set(partition, { ...own.get(partition), ...fields });
    if (own.size > 0) this.byTopic.set(id, own);
  }

  toList() {
    return Array.from(this.byTopic, ([id, own]) => ({
      id,
      partitions: Array.from(own, ([partition, fields]) => ({ partition, ...fields })),
    }));
  }
}

async function fetchInto(
  answers: Answers,
  call: Call,
  open: OpenSession,
  { maxRecords, maxBytes, waitMs }: Record<"maxRecords" | "maxBytes" | "waitMs", number>,
): Promise<void> {
  const found = await mapLimited(
    [...open.partitions],
    PARALLEL_LANES,
    async ([id, asked]): Promise<SharedPartitions[]> => {
      try {
        const topic = await topicOfId(call, id);
        const exists = (partition: number): boolean => partition >= 0 && partition < topic.partitionCount;
        answers.add(
          id,
          [...asked].filter((one) => !exists(one)),
          { errorCode: ERROR.UNKNOWN_TOPIC_OR_PARTITION },
        );
        const partitions = new Set([...asked].filter(exists));
        return partitions.size > 0 ? [{ topic, partitions }] : [];
      } catch (error) {
        answers.add(id, asked, failureOf(error, call, FOR_SHARING));
        return [];
      }
    },
  );
  const limits = {
    maxMessages: Math.min(maxRecords, MAX_SHARE_FETCH_RECORDS),
    maxBytes: Math.max(1, Math.min(maxBytes, MAX_FETCH_BYTES)),
    waitMs: Math.min(waitMs, MAX_FETCH_WAIT_MS),
  };
  const { signal, reservation } = call;
  const { delivery, failures } = await open.session.fetch(found.flat(), { ...limits, signal, reservation }, call);
  for (const [id, error] of failures)
    answers.add(id, open.partitions.get(id) ?? [], failureOf(error, call, FOR_SHARING));
  if (!delivery) return;
  const { topic, partitions } = delivery;
  // The key may have been revoked, or lost a permission, during the wait. The locks then run out.
  const grants = await call.login.grants({ mayHaveExpired: true });
  const mayRead = grants?.allow(...NEEDS.readTopic, topic.name) && grants.allow(...NEEDS.joinGroup, open.group);
  for (const { partition, batches, acquired } of partitions) {
    const records = batches.flatMap((batch) => batch.inParts(epochOf(topic)));
    answers.add(
      topic.id,
      [partition],
      mayRead ? { records, acquired } : { errorCode: ERROR.TOPIC_AUTHORIZATION_FAILED },
    );
  }
}

function memberOf({ group, memberId }: Record<"group" | "memberId", string | null>, { grants }: Call) {
  requireThat(Boolean(group && memberId), "The request needs a group id and a member id.");
  const member = { group: group ?? "", memberId: memberId ?? "" };
  grants.require(...NEEDS.joinGroup, member.group);
  checkGroupName(member.group);
  checkPlainName(member.memberId, "memberId", "a member id");
  return member;
}

async function lockDurationOf({ bucketlog }: Call, { session, group }: OpenSession): Promise<number | undefined> {
  const ofGroup = async (): Promise<number> =>
    (await bucketlog.groupSettings.recent(group)).values["share.record.lock.duration.ms"];
  return session.lockDurationMs ?? ofGroup().catch(() => undefined);
}
