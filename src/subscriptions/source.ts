// What a dispatcher needs of a group or a queue, and what it gives them while it holds their claim.
import type { ClaimCommand, DispatchState } from "../journal/claims.ts";
import type { AnyJournal } from "../journal/kind.ts";
import type { Lane } from "../lane/lanes.ts";
import type { Delivery, DeliveryOutcome, Target } from "./target.ts";

/** The work that is not under way, as far as this process has read. */
export interface Pending {
  /** `urgent` is a full batch, a retry or housekeeping. `partial` waits for the end of the batch window. */
  now: "urgent" | "partial" | "nothing";
  /** When more will be due if nothing is written. It is Infinity for never. */
  nextMs: number;
}

export interface DispatchSource {
  readonly dispatch: DispatchState | undefined;
  /** Why nothing may be delivered, if that is so. */
  readonly blockedBecause: string | undefined;
  /** Whether a topic is missing, which no entry of these journals would end. */
  readonly lacksTopic: boolean;
  /** The most calls of `start` that can be under way at once. */
  readonly maxUnderWay: number;
  /** Those whose entries can bring work: the source's own, and then the lanes. */
  journals(): AnyJournal[];
  lanes(): Lane[];
  /** Catches up on the lanes, and follows topics that have grown or been created again. */
  readLanes(): Promise<void>;
  /** Reads the source's own journal. */
  catchUp(): Promise<void>;
  pending(): Pending;
  /** False if it was refused. Given `firstBatch`, the source may begin a batch of that size in the same entry as a claim. */
  append(command: ClaimCommand, firstBatch?: { maxBytes: number }): Promise<boolean>;
  /** Starts one partition's or one receive's batches, if any are due. It resolves when their outcome is journalled. */
  start(holder: Holder, includesPartial: boolean): Promise<void> | undefined;
  /** Keeps what is under way from timing out, and renews the claim in the same entry. */
  renew(hold: ClaimCommand): Promise<boolean>;
  /** Gives back whatever `append` began and `start` did not take. */
  abandon(): Promise<void>;
}

export interface Holder {
  readonly claimId: string;
  readonly target: Target;
  /** The bytes of records that one `start` may read. */
  readonly maxBytes: number;
  /** Whether each attempt must be journalled before it is made, since earlier dispatchers have died. */
  readonly isCautious: boolean;
  /** False once the process is stopping, or has too little time left for another call. */
  hasTime(): boolean;
  /** False once no further call to the target should begin. */
  mayCall(): boolean;
  /** Calls the target, and notes an error or an outage. `identity` tells these records from all others. */
  deliver(identity: string, deliveries: readonly Delivery[]): Promise<DeliveryOutcome>;
  /** Returns the message as it is stored. */
  noteError(message: string): string;
  /** Delays the whole subscription, as an outage of the target does. */
  backOff(message: string): void;
  /**
   * The command that must end every entry of the holder's. With `isLast`, which says that the source knows of no more work,
   * it may release the claim. Append it at once.
   */
  nextCommand(isLast: boolean): Promise<() => ClaimCommand>;
}
