import { MIB, SECOND_MS } from "../base/sizes.ts";
import { Admin } from "../client/admin.ts";
import { PolledBatch } from "../client/polled-batch.ts";
import { ConsumerSession } from "../client/consumer-session.ts";
import { keyOf, type PollAnswer, type WireRecord } from "../client/api-types.ts";
import type { Transport } from "../client/transport.ts";
import { untilAborted } from "../client/timers-and-signals.ts";
import { counted, printNotice } from "./output.ts";

const MAX_POLL_RECORDS = 10_000;
const HANDOVER_WAIT_MS = SECOND_MS;
const WARN_AFTER_MS = 3 * SECOND_MS;

export interface GroupOptions {
  topic: string;
  group: string;
  from: "earliest" | "latest";
  sessionTimeoutMs?: number;
  exitAtEnd?: boolean;
  value?: { schema: object };
}

/** Reads a topic as a member of a group. After each poll it commits what was printed, and at the end it leaves. */
export class GroupConsumer {
  /** How many offsets lie between the positions and the ends last seen. */
  remaining = 0;
  /** With `exitAtEnd`: each partition's end offset when the command started. */
  private ends: Map<string, number> | undefined;
  private unsettledSinceMs: number | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly options: GroupOptions,
  ) {}

  /** `print` returns how many records it printed. The run ends if it printed fewer than it was passed. */
  async run(
    print: (records: WireRecord[]) => Promise<number>,
    interrupt: AbortSignal,
    isDone: () => boolean,
  ): Promise<void> {
    const { topic, group, from, sessionTimeoutMs, exitAtEnd } = this.options;
    if (exitAtEnd) {
      const { partitions } = await new Admin(this.transport).describeTopic(topic);
      this.ends = new Map(partitions.map(({ partition, latest }) => [keyOf({ topic, partition }), latest]));
    }
    const session = new ConsumerSession(this.transport, {
      ...(this.options.value && { value: this.options.value }),
      group,
      topics: [topic],
      autoOffsetReset: from,
      sessionTimeoutMs,
      autoCommit: { intervalMs: 0 },
      maxRecords: MAX_POLL_RECORDS,
      maxBytes: 2 * MIB,
    });
    try {
      while (!interrupt.aborted && !isDone()) {
        const answer = await session.poll(new Map(), exitAtEnd ? HANDOVER_WAIT_MS : Infinity, interrupt);
        if (!answer) continue;
        if (answer.rejoined) printNotice("The group had dropped this member, so some records may be printed again.");
        const { records } = answer;
        const polled = new PolledBatch(session.tracker, answer, records, true);
        // If the output is blocked, an interrupt must still make the consumer leave the group.
        const printed = await untilAborted(print(records), interrupt).catch(() => 0);
        for (const record of records.slice(0, printed)) polled.done(record);
        polled.close();
        if (printed < records.length || this.isAtEnd(answer)) return;
      }
    } finally {
      await session.end();
    }
  }

  private isAtEnd({ assignment, pending }: PollAnswer): boolean {
    this.remaining = assignment.reduce(
      (total, assigned) => total + Math.max(0, (this.ends?.get(keyOf(assigned)) ?? 0) - assigned.nextOffset),
      0,
    );
    this.unsettledSinceMs = pending > 0 ? (this.unsettledSinceMs ?? Date.now()) : undefined;
    if (Date.now() - (this.unsettledSinceMs ?? Infinity) > WARN_AFTER_MS) {
      printNotice(
        `Waiting for ${counted(pending, "partition")} from other members. One that was killed holds them until its session times out.`,
      );
      this.unsettledSinceMs = Infinity;
    }
    if (!this.ends || this.remaining > 0 || pending > 0) return false;
    const elsewhere = this.ends.size - assignment.length;
    if (elsewhere > 0) printNotice(`Left ${counted(elsewhere, "partition")} to other members of the group.`);
    return true;
  }
}
