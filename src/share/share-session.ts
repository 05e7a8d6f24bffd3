import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { groupBy, rotated } from "../base/collections.ts";
import { hasCode } from "../base/errors.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Budgeted } from "../fetch/answer-memory.ts";
import { JournalClosed } from "../journal/directory.ts";
import type { ReceiveFilter, Settlement } from "../queues/commands.ts";
import type { OpenQueue } from "../queues/open-queue.ts";
import type { Delivered } from "../queues/receiver.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import type { Topic } from "../topics/topic.ts";
import { grantsOn, ShareQueues, type ShareServices } from "./share-queues.ts";

export type Verdict = "accept" | "release" | "reject" | "renew";

const SETTLEMENTS: Record<Verdict, Settlement> = {
  accept: { action: "ack" },
  release: { action: "release" },
  reject: { action: "reject" },
  renew: { action: "extend" },
};

export interface Acknowledgement {
  partition: number;
  /** A run of offsets is read only as far as the first that the session does not hold, so it may be of any length. */
  verdicts: Iterable<[offset: number, verdict: Verdict]>;
}

export interface SharedPartitions {
  topic: Topic;
  partitions: ReadonlySet<number>;
}

export interface ShareFetch extends Budgeted {
  maxMessages: number;
  maxBytes: number;
  waitMs: number;
}

export interface ShareFetched {
  /** Of one topic, and of one priority. */
  delivery?: { topic: Topic; messages: Delivered[] };
  /** By topic id. */
  failures: Map<string, unknown>;
}

/** The deliveries of one topic that the member has yet to settle. */
interface Holding {
  queue: OpenQueue;
  /** Serials, by partition and offset. */
  serials: Map<number, Map<number, number>>;
}

/** One member's fetches from one server. */
export class ShareSession {
  /** By topic id. */
  private readonly holdings = new Map<string, Holding>();
  private readonly queues: ShareQueues;
  private fetchCount = 0;

  constructor(
    private readonly services: ShareServices,
    private readonly group: string,
  ) {
    this.queues = new ShareQueues(services);
  }

  /** The lock duration of the queues that the session has used, or the shortest if they differ. */
  get lockDurationMs(): number | undefined {
    const all = Array.from(this.holdings.values(), ({ queue }) => queue.journal.state.settings?.visibilityTimeoutMs);
    const known = all.filter((one) => one !== undefined);
    return known.length > 0 ? Math.min(...known) : undefined;
  }

  /** The topics take turns to go first. A topic for which the group has no queue has no messages. */
  async fetch(wanted: readonly SharedPartitions[], request: ShareFetch, requester: Requester): Promise<ShareFetched> {
    const { context } = this.services.groupServices;
    await context.format.require(KAFKA_GROUPS_LEVEL, "A share group");
    const wait = new TimeLimit(context.runtime, request.waitMs, request.signal);
    const failures = new Map<string, unknown>();
    const inTurn = rotated(wanted, this.fetchCount++);
    try {
      do {
        const waits: ((signal: AbortSignal) => Promise<void>)[] = [];
        for (const one of inTurn.filter(({ topic }) => !failures.has(topic.id))) {
          try {
            const { messages, waitForMore } = await this.receive(one, request, requester);
            if (messages.length > 0) return { delivery: { topic: one.topic, messages }, failures };
            if (waitForMore) waits.push(waitForMore);
          } catch (error) {
            // A queue that has its most messages in flight has none to give, as in Kafka.
            if (!hasCode(error, "overloaded") && !hasCode(error, "queue_not_found")) failures.set(one.topic.id, error);
          }
        }
        const round = new TimeLimit(context.runtime, request.waitMs, wait.signal);
        // Whatever makes a wait fail, the next receive meets it too and reports it.
        await Promise.race([round.ended, ...waits.map((one) => one(round.signal).catch(() => undefined))]);
        round.end();
      } while (!wait.signal.aborted);
      return { failures };
    } finally {
      wait.end();
    }
  }

  /** Returns the partitions of which some offset was no longer the member's. As in Kafka, it settles none of theirs if it can tell. */
  async acknowledge(
    topic: Topic,
    acknowledgements: readonly Acknowledgement[],
    { grants }: Requester,
  ): Promise<Set<number>> {
    grants.require(...NEEDS.readTopic, topic.name);
    const holding = this.holdings.get(topic.id);
    if (!holding || holding.queue.journal.state.closed)
      return new Set(acknowledgements.map(({ partition }) => partition));
    const { queue, serials } = holding;
    grantsOn(queue, this.group, "read", grants);
    const refused = new Set<number>();
    const found = acknowledgements.flatMap(({ partition, verdicts }) => {
      const own = [];
      for (const [offset, verdict] of verdicts) {
        const serial = serials.get(partition)?.get(offset);
        if (serial === undefined) {
          refused.add(partition);
          return [];
        }
        own.push({ partition, serial, verdict });
      }
      return own;
    });
    const byVerdict = groupBy(found, ({ verdict }) => verdict);
    const stale = await Promise.all(
      Array.from(byVerdict, ([verdict, own]) =>
        settle(
          queue,
          SETTLEMENTS[verdict],
          own.map(({ serial }) => serial),
        ),
      ),
    );
    const staleSerials = new Set(stale.flat());
    for (const { partition, serial } of found) if (staleSerials.has(serial)) refused.add(partition);
    return refused;
  }

  /** Releases what the member has not settled, with no backoff. As in Kafka, those deliveries count. */
  async close(): Promise<void> {
    const holdings = [...this.holdings.values()];
    this.holdings.clear();
    for (const holding of holdings) {
      forgetSettled(holding);
      const serials = [...holding.serials.values()].flatMap((own) => [...own.values()]);
      await settle(holding.queue, { action: "release", delayMs: 0 }, serials);
    }
  }

  private async receive(
    { topic, partitions }: SharedPartitions,
    request: ShareFetch,
    { grants }: Requester,
  ): Promise<{ messages: Delivered[]; waitForMore?: (signal: AbortSignal) => Promise<void> }> {
    grants.require(...NEEDS.readTopic, topic.name);
    const known = this.holdings.get(topic.id)?.queue;
    const found = known && !known.journal.state.closed ? known : await this.queues.find(this.group, topic.name);
    if (!found) return { messages: [] };
    const filter: ReceiveFilter = partitions.size < topic.partitionCount ? { partitions: [...partitions] } : {};
    return this.services.directories.queues.using(found.entry.name, async (queue) => {
      if (queue.entry.id !== found.entry.id) return { messages: [] };
      grantsOn(queue, this.group, "read", grants);
      const earlier = this.holdings.get(topic.id);
      const holding: Holding = {
        queue,
        serials: earlier?.queue.entry.id === queue.entry.id ? earlier.serials : new Map(),
      };
      this.holdings.set(topic.id, holding);
      const { messages } = await queue.receiver.receive({ ...request, waitMs: 0, filter });
      if (messages.length === 0)
        return { messages, waitForMore: (signal) => queue.receiver.waitForChange({ filter }, signal) };
      return { messages: await hold(holding, { topic, partitions }, messages) };
    });
  }
}

/**
 * Notes the messages that the member can be given, and puts the rest back. Those are redriven messages whose partition is
 * fetched from another server, or whose offset the member already holds.
 */
async function hold(
  holding: Holding,
  { topic, partitions }: SharedPartitions,
  messages: Delivered[],
): Promise<Delivered[]> {
  const { queue, serials } = holding;
  forgetSettled(holding);
  const [held, others, undeliverable]: [Delivered[], number[], number[]] = [[], [], []];
  for (const message of messages) {
    const { partition, record, serial } = message;
    const own = serials.get(partition) ?? new Map<number, number>();
    if (partitions.has(partition) && !own.has(record.offset)) {
      serials.set(partition, own.set(record.offset, serial));
      held.push(message);
    } else (partition < topic.partitionCount ? others : undeliverable).push(serial);
  }
  await settle(queue, { action: "return" }, others);
  await settle(queue, { action: "reject", reason: "The topic no longer has its partition." }, undeliverable);
  return held;
}

function forgetSettled({ queue, serials }: Holding): void {
  const { inFlight } = queue.journal.state;
  for (const own of serials.values()) for (const [offset, serial] of own) if (!inFlight.has(serial)) own.delete(offset);
}

/** Returns the serials that were no longer in flight. */
async function settle(queue: OpenQueue, settlement: Settlement, serials: number[]): Promise<number[]> {
  if (serials.length === 0) return [];
  try {
    const { stale = [] } = await queue.append({ kind: "settle", serials, ...settlement });
    if (settlement.action === "reject" || settlement.action === "release") await queue.deadLetters.writeIfAble();
    return stale;
  } catch (error) {
    if (error instanceof JournalClosed) return serials;
    throw error;
  }
}
