import type { Grants } from "../auth/permissions.ts";
import { andThen, type Awaitable } from "../base/async.ts";
import { groupBy } from "../base/collections.ts";
import { BucketlogError, required } from "../base/errors.ts";
import { partitionOf } from "../lane/state.ts";
import { MessageWriter, type WriteIntent } from "../produce/message-writer.ts";
import type { NewRecord } from "../produce/request.ts";
import { partitionForKey } from "../records/murmur2.ts";
import { headerOf, type RecordHeader } from "../records/record.ts";
import type { Topic } from "../topics/topic.ts";
import type { NewTopic } from "../topics/topics.ts";
import { refusalToPublish } from "./access.ts";
import { type Message, MQTT_HEADERS, recordOf } from "./message.ts";
import { NEW_RETAINED_TOPIC, type Retained, RETAINED_PARTITION } from "./retained.ts";
import type { PubSubServices } from "./services.ts";
import type { OnceWrite } from "./stored-session.ts";

/** A message that its publisher may send, and that its topic will take. */
export interface Accepted {
  topic: Topic;
  record: NewRecord;
  /** Present if it is also to be retained. */
  retainedIn?: Topic;
}

/** Checks and stores published messages and wills. */
export class MessageStore {
  private readonly writer: MessageWriter;
  /** By name, so that a fleet's first messages do not each create the topic. */
  private readonly finding = new Map<string, Promise<Topic>>();

  constructor(
    private readonly services: PubSubServices,
    private readonly retained: Retained,
    private readonly onCreated: (topic: string) => void,
  ) {
    this.writer = new MessageWriter(services.producer, services.topics, "mqtt");
  }

  /** Returns the message's refusal, if it has one. It stores nothing, but creates the topics, and waits only if it must. */
  check(message: Message, grants: Grants, publisher: RecordHeader): Awaitable<Accepted | BucketlogError> {
    const { routes, topics } = this.services;
    const name = routes.topicOf(message.name);
    const record = refusalToPublish(grants, name, message.name) ?? recordOf(message, publisher);
    if (record instanceof BucketlogError) return record;
    return andThen(topics.cached(name) ?? this.ensure({ name }), (topic) =>
      andThen(
        this.writer.refusalOf(topic, record),
        (refusal) => refusal ?? (message.retain ? this.checkRetained(message, { topic, record }) : { topic, record }),
      ),
    );
  }

  /** If this fails, any of the messages may have been stored. */
  store(messages: readonly Accepted[], client: object): Promise<unknown> {
    const retainedIn = retainedTopicOf(messages);
    if (!retainedIn) return this.storeInLog(messages, client);
    return this.writer
      .write(retainedIn, retainedRecordsOf(messages), client)
      .then(() => this.storeInLog(messages, client));
  }

  /** The same for all the messages that can share a `OnceWrite`. */
  partitionKeyOf(message: Accepted): string {
    return `${message.topic.id}/${partitionFor(message)}`;
  }

  async intend(messages: readonly Accepted[]): Promise<OnceWrite> {
    const first = required(messages[0], "a message");
    const retainedIn = retainedTopicOf(messages);
    return {
      log: await this.writer.intend(first.topic, partitionFor(first)),
      retained: retainedIn && (await this.writer.intend(retainedIn, RETAINED_PARTITION)),
    };
  }

  async storeOnce({ log, retained }: OnceWrite, messages: readonly Accepted[]): Promise<void> {
    const retainedIn = retainedTopicOf(messages);
    if (retained && retainedIn) await this.writer.writeOnce(retainedIn, retained, retainedRecordsOf(messages));
    const id = headerOf(MQTT_HEADERS.intentId, log.id);
    const records = messages.map(({ record }) => ({ ...record, headers: [...record.headers, id] }));
    await this.writer.writeOnce(required(messages[0], "a message").topic, log, records);
  }

  /** Afterwards the answer cannot change. If the signal aborts first, it is undefined. */
  async wasStored({ log, retained }: OnceWrite, signal?: AbortSignal): Promise<boolean | undefined> {
    if (retained) await this.writer.cancel(retained);
    const outcome = await this.writer.cancel(log);
    return outcome === "forgotten" ? this.isInLog(log, signal) : outcome === "stored";
  }

  /** The operator has named these topics, so they are created whoever uses them first. */
  ensure(wanted: NewTopic): Promise<Topic> {
    const { topics } = this.services;
    const { name } = wanted;
    const find = async (): Promise<Topic> =>
      (await topics.lookUp(name)) ?? (await topics.ensure(wanted).finally(() => this.onCreated(name)));
    const finding = this.finding.get(name) ?? find().finally(() => this.finding.delete(name));
    this.finding.set(name, finding);
    return finding;
  }

  private storeInLog(messages: readonly Accepted[], client: object): Promise<unknown> {
    const { topic } = required(messages[0], "a message");
    if (messages.every((message) => message.topic.id === topic.id))
      return this.writer.write(
        topic,
        messages.map(({ record }) => record),
        client,
      );
    return Promise.all(
      Array.from(groupBy(messages, (message) => message.topic.id).values(), (own) => this.storeInLog(own, client)),
    );
  }

  private async checkRetained({ name, payload }: Message, accepted: Accepted): Promise<Accepted | BucketlogError> {
    const retainedIn = await this.ensure(NEW_RETAINED_TOPIC);
    const message = { ...accepted, retainedIn };
    const refusal = await this.writer.refusalOf(retainedIn, required(retainedRecordsOf([message])[0], "a record"));
    return refusal ?? (payload.length > 0 ? await this.retained.refusalToRetain(name) : undefined) ?? message;
  }

  private async isInLog(intent: WriteIntent, signal?: AbortSignal): Promise<boolean | undefined> {
    const { topics, lanes, reader } = this.services;
    const { partition } = intent;
    const topic = await topics.find(intent.topic);
    if (topic?.id !== intent.topicId) return false;
    const lane = lanes.of(topic, partition);
    await lane.catchUp();
    const { key, value } = headerOf(MQTT_HEADERS.intentId, intent.id);
    const range = {
      lane,
      partition,
      offset: intent.fromOffset,
      end: partitionOf(lane.state, partition).endOffset,
      readsUncommitted: true,
    };
    let isFound = false as boolean;
    await reader.scan(
      [range],
      ({ headers }) =>
        !(isFound = headers.some((header) => header.key.equals(key) && value && header.value?.equals(value))),
      { isDone: () => signal?.aborted === true },
    );
    return isFound || (signal?.aborted ? undefined : false);
  }
}

function retainedTopicOf(messages: readonly Accepted[]): Topic | undefined {
  return messages.find((message) => message.retainedIn)?.retainedIn;
}

function partitionFor({ topic, record }: Accepted): number {
  return partitionForKey(required(record.key, "a key"), topic.partitionCount);
}

/** An empty payload clears the retained message, as a tombstone does. */
function retainedRecordsOf(messages: readonly Accepted[]): NewRecord[] {
  return messages.flatMap(({ record, retainedIn }) =>
    retainedIn ? [{ ...record, partition: RETAINED_PARTITION, value: record.value?.length ? record.value : null }] : [],
  );
}
