import { hasCode } from "./errors.ts";
import { queuePath } from "./url-paths.ts";
import { decodeRecord, type StoredRecord } from "./records.ts";
import { readingQueryOf, type Serializers } from "./serializers.ts";
import type { Abortable, Delivery, ReceiveAnswer } from "./api-types.ts";
import type { Call, Transport } from "./transport.ts";

/** The server's limit for one request. */
const MAX_RECEIPTS = 1000;
const MAX_REASON_LENGTH = 256;

export interface Message<Value = string, Key = string> extends StoredRecord<Value, Key>, Delivery {}

export interface ReceiveOptions extends Abortable {
  /** 10 by default, and at most 1,000. */
  maxMessages?: number;
  maxBytes?: number;
  /** How long to wait for a message. 0 by default. */
  waitMs?: number;
  /** Overrides the queue's visibility timeout. */
  visibilityTimeoutMs?: number;
}

type Receiving = ReceiveOptions & Pick<Call, "giveUp">;

export type Settlement =
  | { action: "ack" }
  | { action: "release"; delayMs?: number }
  | { action: "extend"; visibilityTimeoutMs?: number }
  | { action: "reject"; reason?: string };

/** The requests that a queue's workers make. */
export class QueueRequests<Value, Key> {
  private readonly path: string;

  constructor(
    private readonly transport: Transport,
    name: string,
    private readonly serializers: Serializers<Value, Key>,
  ) {
    this.path = queuePath(name);
  }

  receiveAsSent({ signal, giveUp, ...fields }: Receiving): Promise<ReceiveAnswer> {
    // Retrying is safe: if a response is lost, its messages are delivered again after their visibility timeout.
    return this.transport.post(`${this.path}/receive`, fields, {
      query: readingQueryOf(this.serializers),
      waitMs: fields.waitMs,
      giveUp,
      signal,
    });
  }

  /** Rejects any message that a serializer cannot read. `isEmpty` is true only if no message was ready. */
  async receive(options: Receiving): Promise<{ messages: Message<Value, Key>[]; isEmpty: boolean }> {
    const { messages: sent, incomplete } = await this.receiveAsSent(options);
    const messages: Message<Value, Key>[] = [];
    const unreadable: string[] = [];
    for (const wire of sent) {
      const { receipt, attempt, visibilityTimeoutMs } = wire;
      try {
        messages.push({ ...decodeRecord(wire, this.serializers), receipt, attempt, visibilityTimeoutMs });
      } catch {
        unreadable.push(receipt);
      }
    }
    const rejection = { action: "reject", reason: "The worker's serializer cannot read it." } as const;
    // If the rejection fails, the messages are only redelivered. Readable messages must not wait for it.
    const rejecting = this.settle(unreadable, rejection, options.signal).catch(() => undefined);
    if (messages.length === 0) await rejecting;
    return { messages, isEmpty: sent.length === 0 && !incomplete };
  }

  /** Returns the stale receipts. They include any that an earlier attempt settled, if its response was lost. */
  async settle(
    receipts: readonly string[],
    { action, ...fields }: Settlement,
    signal?: AbortSignal,
  ): Promise<string[]> {
    const reason = "reason" in fields ? fields.reason?.slice(0, MAX_REASON_LENGTH) : undefined;
    const stale: string[] = [];
    for (let at = 0; at < receipts.length; at += MAX_RECEIPTS) {
      const body = { ...fields, reason, receipts: receipts.slice(at, at + MAX_RECEIPTS) };
      try {
        await this.transport.post(`${this.path}/${action}`, body, { signal });
      } catch (error) {
        if (!hasCode(error, "receipt_stale")) throw error;
        stale.push(...error.problem.stale);
      }
    }
    return stale;
  }
}
