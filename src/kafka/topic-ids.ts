// The newer versions of several APIs name a topic by its id. Their handlers work with names, and use these at both ends.
import { NEEDS } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import type { Topic } from "../topics/topic.ts";
import { between, since, string, uuid } from "./codec/types.ts";
import type { Call } from "./define-api.ts";
import { type Failure, failureOf, KafkaError, type Translations } from "./errors.ts";

const PARALLEL_LOOKUPS = 32;

/** The fields that name a topic, in an API that uses ids from this version on. */
export function nameOrId(firstVersion: number) {
  return { name: between(0, firstVersion - 1, string), id: since(firstVersion, uuid) };
}

export function unknownTopicId(): KafkaError {
  return new KafkaError("UNKNOWN_TOPIC_ID", "No topic has this id.");
}

/** The name that the id has or had. It reads nothing once the id is known. An error never reveals the name. */
export async function nameOfId({ bucketlog, grants }: Call, id: string): Promise<string> {
  const name = await bucketlog.topics.index.nameOf(id);
  if (name === undefined) throw unknownTopicId();
  if (!grants.allow(...NEEDS.seeTopic, name)) throw new KafkaError("TOPIC_AUTHORIZATION_FAILED");
  return name;
}

export async function topicOfId(call: Call, id: string): Promise<Topic> {
  await nameOfId(call, id);
  const topic = await call.bucketlog.topics.lookUpById(id);
  if (!topic) throw unknownTopicId();
  return topic;
}

interface AskedTopic {
  name: string;
  id: string;
  partitions: (number | { partition: number })[];
}

interface FailedTopic {
  name: string;
  id: string;
  partitions: ({ partition: number } & Failure)[];
}

export interface Resolved<Asked> {
  /** The topics that were found, with their names. */
  topics: Asked[];
  /** Gives each topic of the answer its id, and adds those that were not found. */
  withIds: <Answer extends { name: string }>(answers: Answer[]) => ((Answer & { id?: string }) | FailedTopic)[];
}

/** With `mayBeDeleted`, the caller checks for itself that each name still has its id. */
export async function resolveTopics<Asked extends AskedTopic>(
  call: Call,
  asked: Asked[],
  { usesIds, mayBeDeleted, translations }: { usesIds: boolean; mayBeDeleted?: boolean; translations?: Translations },
): Promise<Resolved<Asked>> {
  if (!usesIds) return { topics: asked, withIds: (answers) => answers };
  const failed: FailedTopic[] = [];
  const found = await mapLimited(asked, PARALLEL_LOOKUPS, async (topic) => {
    try {
      const name = mayBeDeleted ? await nameOfId(call, topic.id) : (await topicOfId(call, topic.id)).name;
      return [{ ...topic, name }];
    } catch (error) {
      const failure = failureOf(error, call, translations);
      const numbers = topic.partitions.map((one) => (typeof one === "number" ? one : one.partition));
      failed.push({ name: "", id: topic.id, partitions: numbers.map((partition) => ({ partition, ...failure })) });
      return [];
    }
  });
  const topics = found.flat();
  const ids = new Map(topics.map(({ name, id }) => [name, id]));
  return { topics, withIds: (answers) => [...answers.map((one) => ({ id: ids.get(one.name), ...one })), ...failed] };
}
