import { BucketlogError, required } from "../base/errors.ts";
import { sleep } from "../base/runtime.ts";
import { SECOND_MS, sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { acquireForRecords, type Budgeted } from "../fetch/answer-memory.ts";
import { nextOverdueMs } from "../journal/participant.ts";
import { waitForAny } from "../journal/watcher.ts";
import type { LogRecord } from "../records/record.ts";
import { topicNotFound } from "../topics/topic.ts";
import { MAX_IN_FLIGHT, type QueueCommand, type QueueOutcome, type ReceiveFilter } from "./commands.ts";
import type { Original } from "./dead-letter-format.ts";
import type { DeadLetterWriter } from "./dead-letter-writer.ts";
import type { QueueScanner } from "./queue-scanner.ts";
import type { Queue } from "./queue.ts";
import { readMessages } from "./read-messages.ts";
import {
  hasTimedOutMessages,
  nextChangeMs,
  type ReadyMessages,
  readyMessagesOf,
  spanTestOf,
} from "./ready-messages.ts";
import { receiptOf } from "./receipts.ts";
import type { Spiller } from "./spiller.ts";
import type { InFlight } from "./state.ts";

/** A long poll wakes at least this often, so that a jump of the clock cannot delay a message that is due. */
const MAX_SLEEP_MS = 10 * SECOND_MS;

export interface ReceiveRequest extends Budgeted {
  maxMessages: number;
  /** The first message is returned whatever its size. */
  maxBytes: number;
  waitMs: number;
  visibilityTimeoutMs?: number;
  filter?: ReceiveFilter;
  /** Called for each record. Return false to put that message, and those after it, back in the queue. */
  hasRoomFor?: (record: LogRecord) => boolean;
  /** Called first with the records that `hasRoomFor` is about to get. */
  prepare?: ((records: readonly LogRecord[]) => Promise<void>) | undefined;
}

export interface Delivered extends Original {
  serial: number;
  receipt: string;
  attempt: number;
  visibilityTimeoutMs: number;
}

/** The two steps of a receive that a front end can take over. */
export interface ReceiveSteps<Message> {
  append(command: QueueCommand): Promise<QueueOutcome>;
  /** It must settle the messages that it leaves out, as `Receiver.read` does. */
  read(messages: InFlight[]): Promise<Message[]>;
}

export interface Received<Message = Delivered> {
  messages: Message[];
  /** True if the time ran out before any message was found, so some may be ready. */
  incomplete: boolean;
}

/** Serves the receives of one queue. */
export class Receiver {
  /** Tracked so that one new message does not make every waiting worker of this process append a receive command. */
  private readonly pendingReceives = new Set<{ count: number; done: Promise<unknown> }>();

  constructor(
    private readonly queue: Queue,
    private readonly scanner: QueueScanner,
    private readonly spiller: Spiller,
    private readonly deadLetters: DeadLetterWriter,
  ) {}

  /** If the time runs out before all new records are scanned, returns nothing rather than ignore a priority. */
  receive(request: ReceiveRequest): Promise<Received> {
    return this.receiveWith(request, {
      append: (command) => this.queue.append(command),
      read: (messages) => this.read(messages, request),
    });
  }

  async receiveWith<Message>(request: ReceiveRequest, steps: ReceiveSteps<Message>): Promise<Received<Message>> {
    const { queue, scanner } = this;
    const { context, tuning } = queue.services;
    const waiting = new TimeLimit(context.runtime, request.waitMs, request.signal);
    const effort = new TimeLimit(context.runtime, request.waitMs + tuning.effortMs, request.signal);
    const isOver = (): boolean => effort.signal.aborted;
    try {
      while (!isOver() && (await scanner.catchUp(isOver))) {
        if (scanner.ownLanes().length === 0) throw topicNotFound(queue.settings.topic);
        const messages = await this.deliver(request, steps, isOver);
        if (messages.length > 0 || waiting.signal.aborted)
          return { messages, incomplete: messages.length === 0 && isOver() };
        await this.waitForChange(request, waiting.signal);
      }
      return { messages: [], incomplete: true };
    } finally {
      waiting.end();
      effort.end();
    }
  }

  /** Call after a receive has found nothing. Resolves when another might find something, or the signal aborts. */
  async waitForChange({ filter }: Pick<ReceiveRequest, "filter">, signal: AbortSignal): Promise<void> {
    const { queue, scanner } = this;
    const nowMs = queue.nowMs();
    // Messages that arrived during the receive would not end the wait below.
    if (scanner.unscanned() > 0 && !scanner.isFull()) return;
    if (readyMessagesOf(queue.state, 1, nowMs, spanTestOf(queue.state, filter)).ready > 0) return;
    // With some partitions left out, what is due already may be for other receivers.
    const changeMs = nextChangeMs(queue.state, filter ? nowMs : -Infinity);
    const overdueMs = nextOverdueMs(scanner.ownLanes(), nowMs, MAX_SLEEP_MS);
    const sleepMs = Math.min(MAX_SLEEP_MS, Math.min(changeMs, overdueMs) - nowMs);
    await waitForAny(
      queue.services.context.runtime,
      [queue.journal, ...scanner.ownLanes()],
      Math.max(1, sleepMs),
      signal,
    );
  }

  /** Returns no messages only if none is ready, or the time has run out. */
  private async deliver<Message>(
    request: ReceiveRequest,
    steps: ReceiveSteps<Message>,
    isOver: () => boolean,
  ): Promise<Message[]> {
    const { queue, spiller } = this;
    if (hasTimedOutMessages(queue.state, queue.nowMs())) await queue.append({ kind: "tick" });
    await this.deadLetters.writeIfAble();
    while ((await spiller.spillAsNeeded(isOver)) && !isOver()) {
      const { claimed, ready, toLoad } = this.readinessFor(request);
      if (toLoad && ready < queue.services.tuning.chunkSpans) {
        await spiller.load();
      } else if (ready > claimed) {
        // Reserve memory first, so that waiting for it does not use up the visibility timeout.
        const maxBytes = await acquireForRecords(request, request.maxMessages, request.maxBytes);
        const now = this.readinessFor(request);
        const isWorthwhile = maxBytes > 0 && now.ready > now.claimed;
        const messages = isWorthwhile ? await steps.read(await this.append({ ...request, maxBytes }, steps)) : [];
        if (messages.length > 0) return messages;
        request.reservation?.release();
      } else if (ready > 0) {
        await Promise.allSettled(Array.from(this.pendingReceives, ({ done }) => done));
      } else {
        break;
      }
    }
    return [];
  }

  /** `claimed` is how many of the ready messages the pending receives may get. */
  private readinessFor({ maxMessages, filter }: ReceiveRequest): ReadyMessages & { claimed: number } {
    const [{ state, services }, nowMs] = [this.queue, this.queue.nowMs()];
    const claimed = sum(this.pendingReceives, ({ count }) => count);
    const found = readyMessagesOf(state, claimed + maxMessages, nowMs, spanTestOf(state, filter));
    // While other partitions have a chunk ready, loading more would only make the band long. Their receivers will load.
    const mayLoad = !filter || readyMessagesOf(state, services.tuning.chunkSpans, nowMs).toLoad;
    return { claimed, ready: found.ready, toLoad: mayLoad ? found.toLoad : undefined };
  }

  private async append(
    { maxMessages, maxBytes, visibilityTimeoutMs, filter }: ReceiveRequest,
    steps: ReceiveSteps<unknown>,
  ): Promise<InFlight[]> {
    const { queue } = this;
    if (queue.state.inFlight.size + queue.state.awaitingDeadLetter.length >= MAX_IN_FLIGHT) {
      const detail = `Queue ${quote(queue.entry.name)} has ${MAX_IN_FLIGHT} messages in flight. Settle some first.`;
      throw new BucketlogError("overloaded", detail);
    }
    const done = steps.append({ kind: STORED.receive, maxMessages, maxBytes, visibilityTimeoutMs, filter });
    const pending = { count: maxMessages, done: done.finally(() => this.pendingReceives.delete(pending)) };
    this.pendingReceives.add(pending);
    return (await pending.done).received ?? [];
  }

  /** Reads the records of messages that have just been put in flight. It settles those that it leaves out. */
  async read(messages: InFlight[], request: ReceiveRequest): Promise<Delivered[]> {
    const { queue } = this;
    const { visibilityTimeoutMs = queue.settings.visibilityTimeoutMs, hasRoomFor = () => true } = request;
    const isDeliverable = ({ untilMs, expiresMs }: InFlight): boolean => Math.min(untilMs, expiresMs) > queue.nowMs();
    /** If `hasRoomFor` throws for this message, it spends an attempt, so an oversized record cannot block the queue. */
    let measured: InFlight | undefined;
    let remaining = messages;
    const keepOnly = async (action: "return" | "lose", isKept: (message: InFlight) => boolean): Promise<void> => {
      const dropped = new Set(remaining.filter((message) => !isKept(message)));
      await this.settleUnsent(action, [...dropped]);
      remaining = remaining.filter((message) => !dropped.has(message));
    };
    try {
      const originals = await this.readAndExtend(messages, visibilityTimeoutMs);
      await keepOnly("lose", (message) => originals.has(message));
      const originalOf = (message: InFlight): Original => required(originals.get(message), "a record");
      if (request.prepare) await request.prepare(remaining.map((message) => originalOf(message).record));
      const firstLeft = remaining.findIndex((message) => !hasRoomFor(originalOf((measured = message)).record));
      measured = undefined;
      await keepOnly("return", (message) => firstLeft === -1 || remaining.indexOf(message) < firstLeft);
      // Putting messages back takes time, during which others may time out or expire.
      while (!remaining.every(isDeliverable)) {
        if (remaining.every(({ untilMs }) => untilMs <= queue.nowMs())) throw slowerThanTimeout(visibilityTimeoutMs);
        await keepOnly("return", isDeliverable);
      }
      return remaining.map((message) => ({
        serial: message.serial,
        receipt: receiptOf(queue.entry, message.serial),
        attempt: message.attempts,
        visibilityTimeoutMs,
        ...originalOf(message),
      }));
    } catch (error) {
      await keepOnly("return", (message) => message === measured).catch(() => undefined);
      throw error;
    }
  }

  /** Extends the visibility timeouts while it reads, so that a slow bucket cannot use up a message's attempts. */
  private async readAndExtend(messages: InFlight[], visibilityTimeoutMs: number): Promise<Map<InFlight, Original>> {
    const { queue } = this;
    const reading = readMessages(queue, messages);
    const ended = new AbortController();
    const end = (): void => ended.abort("ended");
    reading.then(end, end);
    const isSlow = (): Promise<boolean> =>
      sleep(queue.services.context.runtime, visibilityTimeoutMs / 2, ended.signal).then(() => !ended.signal.aborted);
    while (await isSlow()) {
      const [untilMs, serials] = [queue.nowMs() + visibilityTimeoutMs, messages.map(({ serial }) => serial)];
      const { stale = [] } = await queue.append({ kind: "settle", action: "extend", serials, visibilityTimeoutMs });
      for (const message of messages) message.untilMs = stale.includes(message.serial) ? -Infinity : untilMs;
    }
    return reading;
  }

  private async settleUnsent(action: "return" | "lose", messages: InFlight[]): Promise<void> {
    if (messages.length === 0) return;
    if (action === "return") this.queue.services.context.observer.count("message_returned");
    await this.queue.append({ kind: "settle", action, serials: messages.map(({ serial }) => serial) });
  }
}

function slowerThanTimeout(visibilityTimeoutMs: number): BucketlogError {
  const detail = `Storage took longer than the visibility timeout of ${visibilityTimeoutMs} ms, and the messages have lost an attempt. Raise it.`;
  return new BucketlogError("storage_unavailable", detail);
}
