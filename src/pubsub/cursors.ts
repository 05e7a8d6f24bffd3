import type { LogRecord } from "../records/record.ts";
import { messageOf, nameOf, type Place, type StoredMessage } from "./message.ts";
import type { Subscriber, SubscriptionIndex } from "./subscription-index.ts";

/** Consecutive records of one partition: all that it has from `from` up to `to`. */
export interface RecordRun extends Omit<Place, "offset"> {
  from: number;
  to: number;
  records: readonly LogRecord[];
}

export interface Cursor {
  partition: number;
  offset: number;
}

/** Where each of a server's subscribers is in one topic. It does no I/O. */
export class Cursors {
  /** By partition: how far the server has read for the subscribers that keep up. */
  readonly shared: number[] = [];
  /** By partition: those that are elsewhere, beginning with the one that was served longest ago. */
  private readonly own = new Map<number, Map<Subscriber, number>>();

  constructor(private readonly index: SubscriptionIndex) {}

  offsetsOf(subscriber: Subscriber): number[] {
    return this.shared.map((offset, partition) => this.own.get(partition)?.get(subscriber) ?? offset);
  }

  isBehind(subscriber: Subscriber): boolean {
    for (const offsets of this.own.values()) if (offsets.has(subscriber)) return true;
    return false;
  }

  move(subscriber: Subscriber, partition: number, offset: number | undefined): void {
    const offsets = this.own.get(partition) ?? new Map<Subscriber, number>();
    offsets.delete(subscriber);
    if (offset !== undefined && offset !== this.shared[partition]) offsets.set(subscriber, offset);
    if (offsets.size > 0) this.own.set(partition, offsets);
    else this.own.delete(partition);
  }

  remove(subscriber: Subscriber): void {
    for (const partition of [...this.own.keys()]) this.move(subscriber, partition, undefined);
  }

  /**
   * Where to read next for those that are behind. Serving the lowest gathers subscribers, since it comes to the others'
   * places. Serving them in turn keeps one that is far behind from holding up the rest.
   */
  nextToRead(order: "lowest" | "in turn", isTaken: (cursor: Cursor) => boolean): Cursor | undefined {
    for (const [partition, offsets] of this.own) {
      let found: [Subscriber, number] | undefined;
      for (const [subscriber, offset] of offsets) {
        if (offset >= (found?.[1] ?? this.shared[partition] ?? 0) || !subscriber.canCatchUp) continue;
        if (isTaken({ partition, offset })) continue;
        found = [subscriber, offset];
        if (order === "in turn") break;
      }
      if (!found) continue;
      // Both go to the back, in case the read fails.
      this.own.delete(partition);
      this.own.set(partition, offsets);
      this.move(found[0], partition, found[1]);
      return { partition, offset: found[1] };
    }
    return undefined;
  }

  /** Offers the records to every subscriber whose offset is among them. `isNew` means that they follow `shared`. */
  distribute(run: RecordRun, isNew: boolean): void {
    const { partition, from, to } = run;
    const own = new Map(this.own.get(partition));
    const reading = new Set<Subscriber>();
    for (const [subscriber, offset] of own)
      if (offset >= from && offset <= to && (isNew || subscriber.canCatchUp)) reading.add(subscriber);
    if (isNew) this.shared[partition] = to;

    for (const record of run.records) {
      const name = nameOf(record);
      if (name === undefined) continue;
      const isWanted = (subscriber: Subscriber): boolean => {
        const offset = own.get(subscriber);
        return offset === undefined ? isNew : offset <= record.offset && reading.has(subscriber);
      };
      let message: StoredMessage | undefined;
      for (const [subscriber, matching] of this.index.matching(name, isWanted)) {
        if (subscriber.offer((message ??= messageOf(record, name, run)), matching)) continue;
        own.set(subscriber, record.offset);
        reading.delete(subscriber);
        this.move(subscriber, partition, record.offset);
      }
    }
    for (const subscriber of reading) this.move(subscriber, partition, to);
  }
}
