import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { rotated } from "../base/collections.ts";
import { hasCode } from "../base/errors.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Budgeted } from "../fetch/answer-memory.ts";
import type { ReceiveFilter } from "../queues/commands.ts";
import type { Delivered, ReceiveRequest } from "../queues/receiver.ts";
import type { InFlight } from "../queues/state.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import type { Topic } from "../topics/topic.ts";
import { type AcquiredPartition, inNewBatches, inStoredBatches } from "./acquired-batches.ts";
import { type Acknowledgement, Holding } from "./holding.ts";
import { grantsOn, ShareQueues, type ShareServices } from "./share-queues.ts";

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
  delivery?: { topic: Topic; partitions: AcquiredPartition[] };
  /** By topic id. */
  failures: Map<string, unknown>;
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
            const { partitions, waitForMore } = await this.receive(one, request, requester);
            if (partitions.length > 0) return { delivery: { topic: one.topic, partitions }, failures };
            if (waitForMore) waits.push(waitForMore);
          } catch (error) {
            // A queue that has its most messages in flight has none to give, as in Kafka.
            if (!hasCode(error, "overloaded") && !hasCode(error, "queue_not_found")) failures.set(one.topic.id, error);
          }
        }
        await this.flush();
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

  /** As `Holding.acknowledge`. Call `fetch` or `flush` before waiting for what is refused. */
  acknowledge(
    topic: Topic,
    acknowledgements: readonly Acknowledgement[],
    { grants }: Requester,
  ): ReturnType<Holding["acknowledge"]> {
    grants.require(...NEEDS.readTopic, topic.name);
    const holding = this.holdings.get(topic.id);
    if (!holding || holding.queue.journal.state.closed) {
      const refused = Promise.resolve(new Set(acknowledgements.map(({ partition }) => partition)));
      return { stored: refused, refused };
    }
    grantsOn(holding.queue, this.group, "read", grants);
    return holding.acknowledge(acknowledgements);
  }

  /** Appends the accepts that no receive has taken with it. */
  async flush(): Promise<void> {
    await Promise.all(Array.from(this.holdings.values(), (holding) => holding.flush()));
  }

  /** Releases what the member has not settled, with no backoff. As in Kafka, those deliveries count. */
  async close(): Promise<void> {
    const holdings = [...this.holdings.values()];
    this.holdings.clear();
    for (const holding of holdings) await holding.releaseAll();
  }

  private async receive(
    wanted: SharedPartitions,
    limits: ShareFetch,
    { grants }: Requester,
  ): Promise<{ partitions: AcquiredPartition[]; waitForMore?: (signal: AbortSignal) => Promise<void> }> {
    const { topic, partitions } = wanted;
    grants.require(...NEEDS.readTopic, topic.name);
    const earlier = this.holdings.get(topic.id);
    const found =
      earlier?.queue.journal.state.closed === false ? earlier.queue : await this.queues.find(this.group, topic.name);
    if (!found) return { partitions: [] };
    const filter: ReceiveFilter = {
      partitions: partitions.size < topic.partitionCount ? [...partitions] : partitions.size,
    };
    const request = { ...limits, waitMs: 0, filter };
    return this.services.directories.queues.using(found.entry.name, async (queue) => {
      if (queue.entry.id !== found.entry.id) return { partitions: [] };
      grantsOn(queue, this.group, "read", grants);
      const holding = earlier?.queue.entry.id === queue.entry.id ? earlier : new Holding(queue);
      if (holding !== earlier) await earlier?.flush();
      // The process may have dropped the queue from its cache, and opened it again.
      holding.queue = queue;
      this.holdings.set(topic.id, holding);
      let hasPutBack = false as boolean;
      const { messages: acquired } = await queue.receiver.receiveWith(request, {
        append: (command) => holding.append(command),
        async read(messages) {
          const own = await acquire(holding, wanted, messages, request);
          // Receiving again at once would get the same messages, which are for another server's fetch.
          hasPutBack = own.length === 0 && messages.length > 0;
          return [own];
        },
      });
      const waitForMore = (signal: AbortSignal): Promise<void> => queue.receiver.waitForChange(request, signal);
      return { partitions: acquired.flat(), waitForMore: hasPutBack ? undefined : waitForMore };
    });
  }
}

/**
 * Reads the messages that the member can be given, and puts the rest back. Those are redriven messages whose partition is
 * fetched from another server, or whose offset the member already holds.
 */
async function acquire(
  holding: Holding,
  { topic, partitions }: SharedPartitions,
  messages: InFlight[],
  request: ReceiveRequest,
): Promise<AcquiredPartition[]> {
  holding.forgetEnded();
  const stored = await inStoredBatches(holding.queue, topic, messages);
  if (stored && messages.every(({ partition, offset, serial }) => holding.add(partition, offset, serial)))
    return stored;

  const [held, others, undeliverable]: [Delivered[], number[], number[]] = [[], [], []];
  const read = await holding.queue.receiver.read(messages, request);
  // Partitions may have been added since the topic was last read.
  const isBeyond = read.some(({ partition }) => partition >= topic.partitionCount);
  const { partitionCount } = isBeyond ? await holding.queue.services.topics.require(topic.name) : topic;
  for (const message of read) {
    const { partition, record, serial } = message;
    if (partitions.has(partition) && holding.add(partition, record.offset, serial)) held.push(message);
    else (partition < partitionCount ? others : undeliverable).push(serial);
  }
  await holding.settle({ action: "return" }, others);
  await holding.settle({ action: "reject", reason: "The topic no longer has its partition." }, undeliverable);
  return inNewBatches(topic, held);
}
