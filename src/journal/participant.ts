// Lanes and groups take part in transactions, and both remember them in this way. transactions/about.ts has the protocol.

import { BucketlogError } from "../base/errors.ts";

/** The format level that has transactions. */
export const TRANSACTION_LEVEL = 6;

/** Names one transaction. A producer id has at most one open at a time, and their serials rise. */
export interface TransactionRef {
  /** The transactional id whose journal decides it. */
  owner: string;
  producerId: number;
  epoch: number;
  serial: number;
  deadlineMs: number;
}

/** What a write says of its transaction. */
export interface TransactionClaim extends TransactionRef {
  /** The participant's `forgottenThroughMs`, as it was before the writer saw that the transaction was still open. */
  openAfterMs?: number;
}

export interface EndCommand {
  kind: "end";
  transaction: TransactionRef;
  isCommit: boolean;
  /** Once twice this many ends are remembered, all but the last this many are forgotten. */
  keptEnds: number;
}

type Ended = [producerId: number, serial: number, deadlineMs: number];

export interface TransactionMemory<Open extends TransactionRef = TransactionRef> {
  /** In the order of their first writes. */
  open: Open[];
  /** Each producer's highest serial and deadline among those that have ended, least recent first. */
  ended: Ended[];
  /** A transaction whose deadline is at or before this may have ended, and been forgotten. */
  forgottenThroughMs: number;
}

export interface ParticipantState<Open extends TransactionRef = TransactionRef> {
  closed: boolean;
  /** Absent until the first transaction. */
  transactions?: TransactionMemory<Open>;
}

/** A lane's or a group's journal, as transactions use it. */
export interface Participant {
  readonly state: ParticipantState;
  catchUp(): Promise<void>;
  append(command: EndCommand): Promise<unknown>;
}

/** Ends those of the participant's open transactions that are past their deadlines. It only warns of a failure. */
export type EndOverdue = (participant: Participant) => Promise<void>;

/** `transaction_forgotten` means that it cannot be told from one that has ended. */
export type TransactionRefusal = "transaction_ended" | "transaction_forgotten" | "too_many_transactions";

const REFUSALS: Record<TransactionRefusal, string> = {
  transaction_ended: "The transaction ended before this write reached it, so the write was not stored.",
  transaction_forgotten: "The write could not be told from one of a transaction that has ended. Send it again.",
  too_many_transactions: "Too many transactions are open in this lane or group. Try again shortly.",
};

/** A lane or a group has refused a transaction's write. */
export class TransactionRefused extends BucketlogError {
  constructor(readonly reason: TransactionRefusal) {
    super(reason === "too_many_transactions" ? "overloaded" : "request_expired", REFUSALS[reason]);
  }
}

/** In one lane or group. `apply` enforces this, so it is part of the stored format. */
export const MAX_OPEN_TRANSACTIONS = 10_000;

export function isSameTransaction(left: TransactionRef, right: TransactionRef): boolean {
  return left.producerId === right.producerId && left.serial === right.serial;
}

export function openIn<Open extends TransactionRef>(
  { transactions }: ParticipantState<Open>,
  transaction: TransactionRef,
): Open | undefined {
  return transactions?.open.find((open) => isSameTransaction(open, transaction));
}

export function hasEnded({ transactions }: ParticipantState, { producerId, serial }: TransactionRef): boolean {
  return (transactions?.ended.findLast(([id]) => id === producerId)?.[1] ?? -1) >= serial;
}

/** Why a write for this transaction must be refused, if it must. */
export function refusalToWrite(state: ParticipantState, claim: TransactionClaim): TransactionRefusal | undefined {
  const { transactions } = state;
  if (!transactions) return undefined;
  const open = transactions.open.find(({ producerId }) => producerId === claim.producerId);
  if (open?.serial === claim.serial) return undefined;
  if (open || hasEnded(state, claim)) return "transaction_ended";
  if (mayBeForgotten(state, claim)) return "transaction_forgotten";
  return transactions.open.length >= MAX_OPEN_TRANSACTIONS ? "too_many_transactions" : undefined;
}

export function mayBeForgotten({ transactions }: ParticipantState, claim: TransactionClaim): boolean {
  const throughMs = transactions?.forgottenThroughMs ?? -1;
  return claim.deadlineMs <= throughMs && claim.openAfterMs !== throughMs;
}

/** Returns the open transaction, after adding it with these fields if this is its first write. */
export function ensureOpen<Open extends TransactionRef>(
  state: ParticipantState<Open>,
  { owner, producerId, epoch, serial, deadlineMs }: TransactionRef,
  fields: Omit<Open, keyof TransactionRef>,
): Open {
  const transaction = { owner, producerId, epoch, serial, deadlineMs };
  let open = openIn(state, transaction);
  if (!open) memoryOf(state).open.push((open = { ...transaction, ...fields } as Open));
  return open;
}

/** Records the end, even of a transaction that never wrote here. Returns the transaction if it was open. */
export function recordEnd<Open extends TransactionRef>(
  state: ParticipantState<Open>,
  { transaction, keptEnds }: EndCommand,
): Open | undefined {
  const memory = memoryOf(state);
  const open = openIn(state, transaction);
  memory.open = memory.open.filter((other) => other !== open);
  const { producerId, serial, deadlineMs } = transaction;
  const index = memory.ended.findLastIndex(([id]) => id === producerId);
  const [[, lastSerial, lastDeadlineMs] = [0, 0, 0]] = index === -1 ? [] : memory.ended.splice(index, 1);
  memory.ended.push([producerId, Math.max(serial, lastSerial), Math.max(deadlineMs, lastDeadlineMs)]);
  if (memory.ended.length < 2 * keptEnds) return open;
  // It always rises, so that no claim's `openAfterMs` outlasts the forgetting of its own end.
  memory.forgottenThroughMs++;
  for (const [, , forgottenMs] of memory.ended.splice(0, memory.ended.length - keptEnds))
    memory.forgottenThroughMs = Math.max(memory.forgottenThroughMs, forgottenMs);
  return open;
}

/** Infinity if no transaction is open. */
export function firstDeadlineOf({ transactions }: ParticipantState): number {
  return transactions?.open.reduce((first, { deadlineMs }) => Math.min(first, deadlineMs), Infinity) ?? Infinity;
}

/** When to read these again, if nothing is written, so as to end an overdue transaction. `retryMs` is for one that is so already. */
export function nextOverdueMs(
  participants: readonly Pick<Participant, "state">[],
  nowMs: number,
  retryMs: number,
): number {
  const deadlineMs = participants.reduce((first, { state }) => Math.min(first, firstDeadlineOf(state)), Infinity);
  return deadlineMs >= nowMs ? deadlineMs + 1 : nowMs + retryMs;
}

function memoryOf<Open extends TransactionRef>(state: ParticipantState<Open>): TransactionMemory<Open> {
  return (state.transactions ??= { open: [], ended: [], forgottenThroughMs: -1 });
}
