import { coalesce } from "../base/async.ts";
import { rotated, upTo } from "../base/collections.ts";
import { hasCode, required } from "../base/errors.ts";
import { warnOf } from "../base/repeat.ts";
import { sleep } from "../base/runtime.ts";
import { MINUTE_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Source } from "../fetch/answer.ts";
import { RecordAnswer } from "../fetch/record-answer.ts";
import { type Lane, LaneClosed, laneIdsOf } from "../lane/lanes.ts";
import { partitionOf, stableOffsetOf } from "../lane/state.ts";
import type { LogRecord } from "../records/record.ts";
import { type Cursor, Cursors } from "./cursors.ts";
import type { QueuedBytes } from "./delivery-queue.ts";
import type { Place } from "./message.ts";
import type { PubSubServices } from "./services.ts";
import type { Position } from "./stored-session.ts";
import type { Subscriber, SubscriptionIndex } from "./subscription-index.ts";

const ORDERS = ["lowest", "in turn"] as const;

/** Reads one routed topic for all of a server's subscribers, for as long as there are any. */
export class TopicReader {
  /** Empty while the topic does not exist. */
  private topicId = "";
  private lanes: Lane[] = [];
  private cursors: Cursors;
  private readonly subscribers = new Set<Subscriber>();
  private isFollowing = false;
  private wait: TimeLimit | undefined;
  /** The two readers for those that are behind, and where each is reading. */
  private readonly catchingUp = new Map<(typeof ORDERS)[number], Cursor | undefined>();

  private readonly refresh = coalesce(async () => {
    const { topics, lanes, reader } = this.services;
    await topics.following(this.topic, await topics.lookUp(this.topic), async (topic) => {
      const current = topic ? laneIdsOf(topic).map((laneId) => lanes.get(laneId, topic.name)) : [];
      await reader.catchUpLanes(current);
      if (current.some(({ state }) => state.closed)) throw new LaneClosed();
      // Whoever was subscribed while the topic was created gets all that it has.
      if (this.topicId !== (topic?.id ?? "")) this.cursors = new Cursors(this.index);
      [this.topicId, this.lanes] = [topic?.id ?? "", current];
      const { shared } = this.cursors;
      if (shared.length < this.partitionCounts.least) this.wait?.end();
      while (shared.length < this.partitionCounts.least) shared.push(0);
    });
  });

  constructor(
    private readonly services: PubSubServices,
    readonly topic: string,
    private readonly index: SubscriptionIndex,
    private readonly queued: QueuedBytes,
  ) {
    this.cursors = new Cursors(index);
  }

  /** Just past everything that was acknowledged before the call. */
  async end(): Promise<Position> {
    await this.refresh();
    return { topic: this.topic, topicId: this.topicId, offsets: this.knownEnds() };
  }

  /** Call `end` first. A position in an earlier topic of this name means the start of this one. */
  attach(subscriber: Subscriber, { topicId, offsets }: Position): void {
    const { cursors } = this;
    this.subscribers.add(subscriber);
    if (!this.isFollowing) {
      cursors.shared.splice(0, Infinity, ...this.knownEnds());
      this.services.context.background.run(`Reading topic ${quote(this.topic)}`, this.follow(), { isOpenEnded: true });
    }
    for (const partition of cursors.shared.keys())
      cursors.move(subscriber, partition, topicId === this.topicId ? (offsets[partition] ?? 0) : 0);
  }

  detach(subscriber: Subscriber): void {
    this.cursors.remove(subscriber);
    if (this.subscribers.delete(subscriber) && this.subscribers.size === 0) this.wait?.end();
  }

  positionOf(subscriber: Subscriber): Position {
    return { topic: this.topic, topicId: this.topicId, offsets: this.cursors.offsetsOf(subscriber) };
  }

  /** For a subscriber that has dropped this message, and all that it was offered after it. */
  rewind(subscriber: Subscriber, { topicId, partition, offset }: Place): void {
    if (topicId === this.topicId && this.subscribers.has(subscriber)) this.cursors.move(subscriber, partition, offset);
  }

  /** Call it when the subscriber has room again. */
  wake(subscriber: Subscriber): void {
    if (this.catchingUp.size === ORDERS.length || !this.cursors.isBehind(subscriber)) return;
    for (const order of ORDERS.filter((one) => !this.catchingUp.has(one)))
      this.services.context.background.run(`Reading topic ${quote(this.topic)}`, this.catchUp(order), {
        isOpenEnded: true,
      });
  }

  /** For when this process has just created the topic. */
  lookAgain(): void {
    this.wait?.end();
  }

  private async follow(): Promise<void> {
    const { runtime } = this.services.context;
    this.isFollowing = true;
    // The first subscriber is still being attached.
    await sleep(runtime, 0);
    while (this.subscribers.size > 0) await this.readNew().catch((error: unknown) => this.recoverFrom(error));
    this.isFollowing = false;
  }

  private async readNew(): Promise<void> {
    const { context, tuning, reader, answerBudget } = this.services;
    if (this.needsRefresh()) await this.refresh();
    if (this.subscribers.size === 0) return;
    const { cursors, topicId } = this;
    const sources = cursors.shared.map((offset, partition) => this.sourceAt({ partition, offset }));
    const wait = (this.wait = new TimeLimit(context.runtime, this.needsRefresh() ? tuning.retryMs : MINUTE_MS));
    if (sources.length === 0) return wait.ended;

    const answer = new RecordAnswer(context.runtime, {
      maxRecords: tuning.page.records,
      maxBytes: tuning.page.sizeBytes,
      minBytes: 1,
    });
    const reservation = answerBudget.newReservation();
    const { most } = this.partitionCounts;
    const beforeRead = (): Promise<void> => {
      if (this.lanes.some(({ state }) => state.closed || state.partitionCount > most)) wait.end();
      for (const source of sources)
        source.offset = Math.max(source.offset, partitionOf(source.lane.state, source.partition).startOffset);
      return Promise.resolve();
    };
    // Each partition has its turn at being first.
    const order = rotated(sources, Math.floor(context.runtime.random() * sources.length));
    await reader.read(order, answer, { wait, reservation, beforeRead }).finally(() => {
      wait.end();
      reservation.release();
    });
    if (cursors !== this.cursors) return;
    this.queued.relieve();
    for (const source of sources) {
      const { partition, offset: to } = source;
      const [from = 0, records = []] = [cursors.shared[partition], answer.recordsBySource.get(source)];
      if (to > from) cursors.distribute({ topic: this.topic, topicId, partition, from, to, records }, true);
    }
    // A backlog that is in the cache would otherwise be read without ever returning to the event loop.
    if (answer.isFull) await sleep(context.runtime, 0);
  }

  private async catchUp(order: (typeof ORDERS)[number]): Promise<void> {
    const isTaken = ({ partition, offset }: Cursor): boolean =>
      [...this.catchingUp.values()].some((taken) => taken?.partition === partition && taken.offset === offset);
    for (;;) {
      this.catchingUp.set(order, undefined);
      await sleep(this.services.context.runtime, 0);
      const cursor = this.cursors.nextToRead(order, isTaken);
      if (!cursor) break;
      this.catchingUp.set(order, cursor);
      await this.readOld(cursor).catch((error: unknown) => this.recoverFrom(error));
    }
    this.catchingUp.delete(order);
  }

  private async readOld(cursor: Cursor): Promise<void> {
    const { context, tuning, reader } = this.services;
    const { cursors, topicId, topic } = this;
    const { partition, offset: from } = cursor;
    const page = { pageRecords: tuning.page.records, pageBytes: tuning.page.sizeBytes };
    const range = {
      ...this.sourceAt(cursor),
      ...page,
      end: required(cursors.shared[partition], "a partition's offset"),
    };
    if (from < partitionOf(range.lane.state, partition).startOffset)
      context.observer.warn(
        `Topic ${quote(topic)} has removed records that an MQTT session had yet to read, so it may have missed messages.`,
      );
    const records: LogRecord[] = [];
    await reader.scan([range], (record) => records.push(record) > 0, { isDone: () => true });
    if (cursors !== this.cursors) return;
    this.queued.relieve();
    cursors.distribute({ topic, topicId, partition, from, to: Math.min(range.offset, range.end), records }, false);
  }

  private async recoverFrom(error: unknown): Promise<void> {
    const { context, tuning } = this.services;
    if (hasCode(error, "offset_out_of_range")) return;
    const warn = warnOf(context, `Reading topic ${quote(this.topic)} for MQTT subscribers`);
    if (error instanceof LaneClosed && (await this.refresh().then(() => true, warn))) return;
    if (!(error instanceof LaneClosed)) warn(error);
    await sleep(context.runtime, tuning.retryMs);
  }

  /** Lanes learn of new partitions one by one. */
  private get partitionCounts(): { least: number; most: number } {
    const counts = this.lanes.map(({ state }) => state.partitionCount);
    return { least: counts.length > 0 ? Math.min(...counts) : 0, most: Math.max(0, ...counts) };
  }

  private needsRefresh(): boolean {
    const isStale = (lane: Lane): boolean => lane.state.closed || lane !== this.services.lanes.get(lane.id);
    return (
      this.lanes.length === 0 || this.partitionCounts.most > this.cursors.shared.length || this.lanes.some(isStale)
    );
  }

  private sourceAt({ partition, offset }: Cursor): Source {
    return { lane: required(this.lanes[partition % this.lanes.length], "a lane"), partition, offset };
  }

  private knownEnds(): number[] {
    return upTo(this.cursors.shared.length).map((partition) =>
      stableOffsetOf(this.sourceAt({ partition, offset: 0 }).lane.state, partition),
    );
  }
}
