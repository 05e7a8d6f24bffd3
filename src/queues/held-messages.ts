import type { Grants } from "../auth/permissions.ts";
import { deferred, type Deferred } from "../base/async.ts";
import { BatchWait } from "../base/batch-wait.ts";
import { groupBy, inChunksOf } from "../base/collections.ts";
import { BucketlogError, hasCode } from "../base/errors.ts";
import { warnOf } from "../base/repeat.ts";
import { backOff, isRecent } from "../base/runtime.ts";
import { HOUR_MS, SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Context } from "../storage/context.ts";
import type { Settlement } from "./commands.ts";
import type { Messages } from "./messages.ts";
import type { Delivered, ReceiveRequest } from "./receiver.ts";

/** A shorter timeout would need too many extensions. A longer one would hide a crashed server's messages for too long. */
const TIMEOUT_MS = { min: 2 * SECOND_MS, max: 30 * SECOND_MS };
/** After this, a message times out as if its consumer had died. */
const MAX_HELD_MS = 12 * HOUR_MS;
const RECEIPTS_PER_COMMAND = 2000;
const MAX_ATTEMPTS = 4;

interface Pending {
  receipt: string;
  settlement: Settlement;
  isInTime: Deferred<boolean>;
}

/**
 * One consumer's messages, for protocols in which a message stays with its consumer for as long as the connection lives.
 * It extends their visibility timeouts, and lets settlements share writes.
 */
export class HeldMessages {
  /** By receipt: when each message was received, and when its visibility timeout last began. */
  private readonly held = new Map<string, { receivedAtMs: number; extendedAtMs: number }>();
  private readonly timeoutMs: number;
  /** A consumer that waits to hear of a settlement sends no more meanwhile, so there is no burst to wait for. */
  private isAwaited = false;
  private pending: Pending[] = [];
  private readonly batchWait: BatchWait;
  private settling: Promise<void> | undefined;
  private cancelExtension: (() => void) | undefined;

  constructor(
    private readonly services: { context: Context; messages: Messages },
    private readonly queue: string,
    queueTimeoutMs: number,
  ) {
    this.batchWait = new BatchWait(services.context.runtime);
    this.timeoutMs = Math.min(TIMEOUT_MS.max, Math.max(TIMEOUT_MS.min, queueTimeoutMs));
  }

  /** Each of the messages must be settled, if only by `settleAll`. */
  async receive(request: Omit<ReceiveRequest, "visibilityTimeoutMs">, grants: Grants): Promise<Delivered[]> {
    const { context, messages } = this.services;
    const requester = { grants, arrivalMs: context.runtime.nowMs() };
    const received = await messages.receive(this.queue, { visibilityTimeoutMs: this.timeoutMs, ...request }, requester);
    const nowMs = context.runtime.nowMs();
    for (const { receipt } of received.messages) this.held.set(receipt, { receivedAtMs: nowMs, extendedAtMs: nowMs });
    this.scheduleExtension();
    return received.messages;
  }

  /** Resolves once that is stored. False if it was too late or has failed, so that the message may be delivered again. */
  settle(receipt: string, settlement: Settlement, { isAwaited = false } = {}): Promise<boolean> {
    if (!this.held.delete(receipt)) return Promise.resolve(false);
    const isInTime = deferred<boolean>();
    this.isAwaited ||= isAwaited;
    this.pending.push({ receipt, settlement, isInTime });
    if (!this.settling)
      this.services.context.background.run("Settling messages", (this.settling = this.settlePending()));
    this.batchWait.check();
    return isInTime.promise;
  }

  /** Settles every message that is still held, and waits for the earlier settlements too. */
  async settleAll(settlement: Settlement): Promise<void> {
    for (const receipt of [...this.held.keys()]) void this.settle(receipt, settlement);
    this.cancelExtension?.();
    this.cancelExtension = undefined;
    await this.settling;
  }

  private async settlePending(): Promise<void> {
    do {
      await this.batchWait.until(
        () => this.isAwaited || this.held.size === 0 || this.pending.length >= RECEIPTS_PER_COMMAND,
      );
      this.isAwaited = false;
      const alike = groupBy(this.pending.splice(0), ({ settlement }) => JSON.stringify(settlement));
      const commands = [...alike.values()].flatMap((group) => inChunksOf(RECEIPTS_PER_COMMAND, group));
      await Promise.all(
        commands.map(async (group) => {
          const receipts = group.map(({ receipt }) => receipt);
          const failed = await this.store(receipts, (group[0] as Pending).settlement).catch((error: unknown) => {
            this.warn(error);
            return new Set(receipts);
          });
          for (const { receipt, isInTime } of group) isInTime.resolve(!failed.has(receipt));
        }),
      );
    } while (this.pending.length > 0);
    this.settling = undefined;
  }

  /** Returns the receipts that were stale. The consumer's permission was checked when it received. */
  private async store(receipts: string[], settlement: Settlement): Promise<Set<string>> {
    const { context, messages } = this.services;
    for (let attempt = 1; ; attempt++) {
      try {
        await messages.settle(this.queue, receipts, settlement);
        return new Set();
      } catch (error) {
        if (hasCode(error, "receipt_stale")) return new Set(error.fields.stale as string[]);
        if ((error as BucketlogError | undefined)?.code === "queue_not_found") return new Set(receipts);
        if (attempt === MAX_ATTEMPTS || !(error instanceof BucketlogError && error.retriable)) throw error;
      }
      await backOff(context.runtime, attempt, 100, SECOND_MS);
    }
  }

  private scheduleExtension(): void {
    if (this.cancelExtension || this.held.size === 0) return;
    const { runtime, background } = this.services.context;
    this.cancelExtension = runtime.after(this.timeoutMs / 4, () => {
      const extending = this.extend().finally(() => {
        this.cancelExtension = undefined;
        this.scheduleExtension();
      });
      background.run(`Keeping messages of queue ${quote(this.queue)} in flight`, extending);
    });
  }

  private async extend(): Promise<void> {
    const { runtime } = this.services.context;
    const startedMs = runtime.nowMs();
    const due: string[] = [];
    for (const [receipt, { receivedAtMs, extendedAtMs }] of this.held) {
      if (startedMs - receivedAtMs > MAX_HELD_MS) this.held.delete(receipt);
      else if (!isRecent(runtime, extendedAtMs, this.timeoutMs / 5)) due.push(receipt);
    }
    for (const receipts of inChunksOf(RECEIPTS_PER_COMMAND, due)) {
      const stale = await this.store(receipts, { action: "extend", visibilityTimeoutMs: this.timeoutMs });
      for (const receipt of receipts) {
        const times = this.held.get(receipt);
        if (stale.has(receipt)) this.held.delete(receipt);
        else if (times) times.extendedAtMs = startedMs;
      }
    }
  }

  private warn(error: unknown): void {
    warnOf(this.services.context, `Settling messages of queue ${quote(this.queue)}`)(error);
  }
}
