// The acknowledgements that ShareFetch and ShareAcknowledge both carry.
import { groupBy } from "../base/collections.ts";
import type { Acknowledgement } from "../share/holding.ts";
import type { ShareSession } from "../share/share-session.ts";
import { array, int32, int64, int8, list, uuid } from "./codec/types.ts";
import type { Call } from "./define-api.ts";
import { ERROR, type Failure, failureOf, KafkaError, type Translations } from "./errors.ts";
import { topicOfId } from "./topic-ids.ts";

/** By Kafka's numbers. The first marks an offset that has no record. */
const VERDICTS = [undefined, "accept", "release", "reject", "renew"] as const;
const RENEW = VERDICTS.indexOf("renew");
const NOT_HELD = {
  errorCode: ERROR.INVALID_RECORD_STATE,
  errorMessage: "A record's lock has ended, or it was never this member's.",
};

/** Clients go on after these, and give up at most others. */
export const FOR_SHARING: Translations = {
  overloaded: "KAFKA_STORAGE_ERROR",
  outcome_unknown: "KAFKA_STORAGE_ERROR",
  topic_not_found: "UNKNOWN_TOPIC_ID",
};

/** `types` has one for each offset, or one for them all. */
const batches = list({ firstOffset: int64, lastOffset: int64, types: array(int8) });
export const acknowledgedTopics = list({ id: uuid, partitions: list({ partition: int32, batches }) });

type Batches = typeof batches.fallback;
export type AcknowledgedTopics = typeof acknowledgedTopics.fallback;

/** What went wrong with each partition's acknowledgements, by topic id and partition. */
export type AcknowledgementFailures = Map<string, Map<number, Failure>>;

/**
 * Resolves once all but the accepts have been stored, so that what is released can come back in the same fetch. Call the
 * function that it returns after that fetch, if there is one.
 */
export async function beginAcknowledging(
  call: Call,
  { group, session }: { group: string; session: ShareSession },
  topics: AcknowledgedTopics,
  mayRenew: boolean,
): Promise<() => Promise<AcknowledgementFailures>> {
  const failures: AcknowledgementFailures = new Map();
  const outcomes: Promise<void>[] = [];
  for (const [id, mentions] of groupBy(topics, (topic) => topic.id)) {
    const failed = new Map<number, Failure>();
    failures.set(id, failed);
    // The batches of a partition that is named twice are joined, so their offsets must rise from one to the next.
    const acknowledged = mentions.flatMap(({ partitions }) => partitions.filter((one) => one.batches.length > 0));
    const given = Array.from(
      groupBy(acknowledged, ({ partition }) => partition),
      ([partition, own]) => ({ partition, batches: own.flatMap((one) => one.batches) }),
    );
    if (given.length === 0) continue;
    const failAll = (error: unknown): void => {
      const failure = failureOf(error, call, FOR_SHARING);
      for (const { partition } of given) failed.set(partition, failure);
    };
    try {
      const topic = await topicOfId(call, id);
      const canRenew =
        mayRenew && (await call.bucketlog.groupSettings.recent(group)).values["share.renew.acknowledge.enable"];
      const valid = given.filter(({ partition, batches }) => {
        const exists = partition >= 0 && partition < topic.partitionCount;
        const problem = exists ? problemWith(batches, canRenew) : new KafkaError("UNKNOWN_TOPIC_OR_PARTITION");
        if (problem) failed.set(partition, failureOf(problem, call));
        return !problem;
      });
      const acknowledgements = valid.map(({ partition, batches }) => ({ partition, runs: batches.flatMap(runsIn) }));
      const { stored, refused } = session.acknowledge(topic, acknowledgements, call);
      outcomes.push(refused.then((all) => all.forEach((partition) => failed.set(partition, NOT_HELD)), failAll));
      await stored;
    } catch (error) {
      failAll(error);
    }
  }
  return async () => {
    await session.flush();
    await Promise.all(outcomes);
    return failures;
  };
}

function problemWith(given: Batches, canRenew: boolean): KafkaError | undefined {
  const isValid = given.every(
    ({ firstOffset, lastOffset, types }, index) =>
      firstOffset > (given[index - 1]?.lastOffset ?? -Infinity) &&
      lastOffset >= firstOffset &&
      (types.length === 1 || types.length === lastOffset - firstOffset + 1) &&
      types.every((type) => type >= 0 && type <= RENEW),
  );
  if (!isValid) return new KafkaError("INVALID_REQUEST", "The offsets must rise, and have one known type or one each.");
  if (canRenew || !given.some(({ types }) => types.includes(RENEW))) return undefined;
  return new KafkaError(
    "INVALID_REQUEST",
    "A renewal must be marked as one, and share.renew.acknowledge.enable be true.",
  );
}

function runsIn({ firstOffset, lastOffset, types }: Batches[number]): Acknowledgement["runs"] {
  return types.flatMap((type, index) => {
    const [verdict, offset] = [VERDICTS[type], firstOffset + index];
    return verdict ? { firstOffset: offset, lastOffset: types.length === 1 ? lastOffset : offset, verdict } : [];
  });
}
