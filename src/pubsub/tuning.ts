import { HOUR_MS, KIB, MIB, SECOND_MS } from "../base/sizes.ts";

/** None of these bears on safety. docs/mqtt.md states those that a client can meet. */
export const DEFAULT_PUBSUB_TUNING = {
  /** Of QoS 1 and 2, to one client. Each is in its session's document. */
  maxInFlight: 128,
  /** A subscriber with more than this waiting reads the rest from the log later. */
  maxQueued: { messages: 4000, sizeBytes: 2 * MIB },
  /** For all of a server's subscribers. Beyond it, those that cannot be sent anything lose their queues. */
  maxQueuedBytesInAll: 64 * MIB,
  page: { records: 2000, sizeBytes: MIB },
  maxSubscriptions: { count: 1000, sizeBytes: 64 * KIB },
  /** Distinct levels in all of a server's filters, and again in the names of the retained messages. */
  maxLevels: 1_000_000,
  /** Each shared subscription reads every record of every routed topic. */
  maxShares: { inSession: 16, inCluster: 100, members: 1000 },
  /** After an acknowledgement, a persistent session is saved within this time. */
  saveDelayMs: 2 * SECOND_MS,
  /** The offsets of one that is sent nothing are saved this often, which bounds what it must read after a crash. */
  idleSaveMs: HOUR_MS,
  /** How often a server that has sessions reads its takeover notices. */
  noticePollMs: SECOND_MS / 2,
  /** How long a new connection waits for the old one to save the session and let go of it. */
  handOverMs: 1.5 * SECOND_MS,
  /** A server must be without a lease for this long again before its sessions count as disconnected. */
  graceMs: 4 * SECOND_MS,
  sweepMs: HOUR_MS,
  /** The pause after a failure of storage, and between looks for a topic that does not exist yet. */
  retryMs: SECOND_MS / 2,
};

export type PubSubTuning = typeof DEFAULT_PUBSUB_TUNING;
