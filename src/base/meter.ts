import { sum } from "./sizes.ts";

export const STORAGE_REQUESTS = [
  "puts",
  "gets",
  "lists",
  "deletes",
  "tableReads",
  "tableWrites",
  // Of the fast intake's buckets, each counted by itself.
  "fastPuts",
  "fastGets",
  "fastLists",
  "fastDeletes",
] as const;

const COUNTS = [
  "recordsIn",
  "bytesIn",
  "bytesOut",
  "cacheHits",
  "cacheMisses",
  ...STORAGE_REQUESTS,
  "readUnits",
  "writeUnits",
  "fastBytesWritten",
  "fastBytesRead",
] as const;

export type Counts = Record<(typeof COUNTS)[number], number>;

/** Dollars for a million, in us-east-1. S3 charges nothing for a delete. */
const PRICES = {
  puts: 5,
  lists: 5,
  gets: 0.4,
  writeUnits: 0.625,
  readUnits: 0.125,
  fastPuts: 1.13,
  fastLists: 1.13,
  fastGets: 0.03,
  fastBytesWritten: (0.0032 * 1e6) / 2 ** 30,
  fastBytesRead: (0.0006 * 1e6) / 2 ** 30,
} as const;

/** The counts that have a price. */
export type Bill = Pick<Counts, keyof typeof PRICES>;

export function dollarsOf(counts: Partial<Bill>): number {
  return sum(Object.entries(PRICES), ([name, price]) => ((counts[name as keyof Bill] ?? 0) * price) / 1e6);
}

/** The protocols whose clients stay connected, and send and receive single messages. */
export type MessageProtocol = "mqtt" | "amqp";

export interface MessageCounts {
  /** How many are open now. The rest are totals. */
  connections: number;
  stored: number;
  refused: number;
  delivered: number;
}

/** An answered request. The only user input in it is the name of a topic, group or queue. */
export interface RequestReport {
  protocol: "http" | "kafka" | MessageProtocol;
  /** From a fixed set: an operation of the OpenAPI document, a Kafka API, a step of MQTT or AMQP, or `other`. */
  operation: string;
  durationMs: number;
  status?: number;
  requestId?: string;
  /** The topic, group or queue in the path. */
  name?: string;
}

/** What one process has done since it started. Nothing in the core depends on it. */
export class Meter {
  readonly counts = Object.fromEntries(COUNTS.map((name) => [name, 0])) as Counts;
  /** For each such protocol that this process speaks. */
  readonly messageCounts = new Map<MessageProtocol, MessageCounts>();
  private readonly listeners: ((report: RequestReport) => void)[] = [];
  private taken = { ...this.counts };

  countsOf(protocol: MessageProtocol): MessageCounts {
    const counts = this.messageCounts.get(protocol) ?? { connections: 0, stored: 0, refused: 0, delivered: 0 };
    this.messageCounts.set(protocol, counts);
    return counts;
  }

  onRequest(listener: (report: RequestReport) => void): void {
    this.listeners.push(listener);
  }

  report(report: RequestReport): void {
    for (const listener of this.listeners) listener(report);
  }

  /** What has been counted since the last call. */
  takeNew(): Counts {
    const { taken, counts } = this;
    this.taken = { ...counts };
    return Object.fromEntries(COUNTS.map((name) => [name, counts[name] - taken[name]])) as Counts;
  }
}
