import { distinctBy, groupBy } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import type { Machine } from "../journal/machine.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { forget, isFull, remember } from "../lane/retry-memory.ts";
import {
  type AddCommand,
  type BeginCommand,
  type DecideCommand,
  type InitCommand,
  MAX_EPOCH,
  MAX_TRANSACTION_GROUPS,
  MAX_TRANSACTION_PARTITIONS,
  MAX_TRANSACTION_TOPICS,
  MAX_UNFINISHED,
  type TransactionCommand,
  type TransactionOutcome,
} from "./commands.ts";
import {
  emptyTransactionalId,
  isSameEpoch,
  type Participants,
  type ProducerEpoch,
  restoreTransactionalId,
  snapshotTransactionalId,
  type Transaction,
  type TransactionalIdState,
  transactionIn,
} from "./state.ts";

const DONE: TransactionOutcome = { kind: "done" };
const CLOSED: TransactionOutcome = { kind: "closed" };
const STALE: TransactionOutcome = { kind: "stale" };

export const transactionMachine: Machine<TransactionalIdState, TransactionCommand, TransactionOutcome> = {
  level: TRANSACTION_LEVEL,
  levelOf: () => TRANSACTION_LEVEL,
  isMaintenance: ({ kind }) => kind === "finish" || kind === "close",
  initial: emptyTransactionalId,
  snapshot: snapshotTransactionalId,
  restore: restoreTransactionalId,
  oldestEntryInUse: () => undefined,
  finalOutcome: (state) => (state.closed ? CLOSED : undefined),

  apply(state, command, { timeMs }) {
    if (state.closed) return CLOSED;
    switch (command.kind) {
      case "init":
        return init(state, command, timeMs);
      case "add":
        return add(state, command, timeMs);
      case "begin":
        return begin(state, command, timeMs);
      case "decide":
        return decide(state, command, timeMs);
      case "finish":
        state.transactions = state.transactions.filter(
          ({ serial, decision }) => !decision || !command.serials.includes(serial),
        );
        return DONE;
      case "close": {
        const { serial = 0, inits = 0 } = command;
        if (serial !== state.serial || inits !== state.inits || state.transactions.length > 0) return STALE;
        Object.assign(state, emptyTransactionalId(), { closed: true });
        delete state.producer;
        return DONE;
      }
    }
  },
};

/** Undefined if it needs a new id, and none is given. */
function raised(producer: ProducerEpoch | undefined, newId: number | undefined): ProducerEpoch | undefined {
  if (producer && producer.epoch < MAX_EPOCH) return { id: producer.id, epoch: producer.epoch + 1 };
  return newId === undefined ? undefined : { id: newId, epoch: 0 };
}

function init(state: TransactionalIdState, command: InitCommand, timeMs: number): TransactionOutcome {
  const { from, timeoutMs, arrivalMs } = command;
  const producer = raised(state.producer, command.newId);
  if (!producer || command.inits !== state.inits || (from && !isSameEpoch(state.producer, from))) return STALE;
  for (const transaction of state.transactions) transaction.decision ??= "abort";
  const lastEnd = state.transactions[0]?.decision;
  state.producer = { ...producer, timeoutMs, arrivalMs, ...(from && { previous: from }), ...(lastEnd && { lastEnd }) };
  state.inits++;
  state.usedAtMs = timeMs;
  return { kind: "started", producer };
}

function add(state: TransactionalIdState, command: AddCommand, timeMs: number): TransactionOutcome {
  const { producer } = state;
  const [open] = state.transactions;
  const isCurrent = open ? open.serial === command.serial && !open.decision : command.serial === state.serial + 1;
  if (!producer || !isSameEpoch(producer, command.producer) || !isCurrent) return STALE;
  const participants = joined(open ? [open, command] : [command]);
  const full = limitPassedBy(participants);
  if (full) return full;
  if (open) return { kind: "open", transaction: { ...Object.assign(open, participants) } };
  delete producer.previous;
  delete producer.lastEnd;
  const fields = { producerId: producer.id, epoch: producer.epoch, arrivalMs: command.arrivalMs, ...participants };
  return opened(state, fields, timeMs, producer.timeoutMs);
}

function begin(state: TransactionalIdState, command: BeginCommand, timeMs: number): TransactionOutcome {
  const firstProducerId = state.firstProducerId ?? command.firstProducerId;
  if (firstProducerId === undefined) return STALE;
  const refusal = (command.key && refusalOfKey(state, command.key, timeMs)) ?? limitPassedBy(command);
  if (refusal) return refusal;
  if (state.transactions.length >= MAX_UNFINISHED) return { kind: "full", of: "transactions" };

  state.firstProducerId = firstProducerId;
  const taken = new Set(state.transactions.map(({ producerId }) => producerId));
  let producerId = firstProducerId;
  while (taken.has(producerId)) producerId++;
  const key = command.key && {
    key: { hash: command.key.hash, bodyHash: command.key.bodyHash, arrivalMs: command.key.arrivalMs },
  };
  return opened(state, { producerId, epoch: 0, ...joined([command]), ...key }, timeMs, command.timeoutMs);
}

function refusalOfKey(
  { keys, transactions }: TransactionalIdState,
  { hash, arrivalMs, bound }: NonNullable<BeginCommand["key"]>,
  timeMs: number,
): TransactionOutcome | undefined {
  const [, windowMs] = bound;
  const known = keys.entries.get(hash)?.value;
  const committed = known && arrivalMs - known[1] <= windowMs ? known : undefined;
  if (committed) remember(keys, hash, committed, arrivalMs);
  if (committed ?? transactions.some(({ key }) => key?.hash === hash)) return { kind: "key_known", committed };
  if (arrivalMs <= keys.forgottenThroughMs) return { kind: "expired" };
  forget(keys, bound, timeMs);
  return isFull(keys, bound) ? { kind: "full", of: "keys" } : undefined;
}

function opened(
  state: TransactionalIdState,
  fields: Omit<Transaction, "serial" | "startedAtMs" | "deadlineMs">,
  timeMs: number,
  timeoutMs: number,
): TransactionOutcome {
  const transaction = { serial: ++state.serial, startedAtMs: timeMs, deadlineMs: timeMs + timeoutMs, ...fields };
  state.transactions.push(transaction);
  state.usedAtMs = timeMs;
  return { kind: "open", transaction: { ...transaction } };
}

function decide(state: TransactionalIdState, command: DecideCommand, timeMs: number): TransactionOutcome {
  const transaction = transactionIn(state, command.serial);
  if (!transaction) return STALE;
  const { producer } = state;
  const isNew = !transaction.decision;
  if (isNew) {
    const { isCommit, raise, results = [] } = command;
    if (producer && raise) {
      const next = raised(producer, raise.newId);
      if (!next) return STALE;
      Object.assign(producer, { previous: { id: producer.id, epoch: producer.epoch }, ...next });
    }
    transaction.decision = isCommit ? "commit" : "abort";
    if (producer) producer.lastEnd = raise?.isForced ? "forced" : transaction.decision;
    const { key } = transaction;
    if (key && isCommit) remember(state.keys, key.hash, [key.bodyHash, key.arrivalMs, results], key.arrivalMs);
    state.usedAtMs = timeMs;
  }
  const current = producer && { id: producer.id, epoch: producer.epoch };
  return { kind: "decided", transaction: { ...transaction }, isNew, producer: current };
}

/** Each topic, partition and group once. It shares nothing that can change with its arguments. */
function joined(all: readonly Participants[]): Participants {
  const byTopic = groupBy(
    all.flatMap(({ topics }) => topics),
    ({ id }) => id,
  );
  return {
    topics: Array.from(byTopic.values(), (same) => ({
      ...required(same[0], "a topic"),
      partitions: [...new Set(same.flatMap(({ partitions }) => partitions))].sort((left, right) => left - right),
    })),
    groups: distinctBy(
      all.flatMap(({ groups }) => groups),
      ({ id }) => id,
    ),
  };
}

function limitPassedBy({ topics, groups }: Participants): TransactionOutcome | undefined {
  if (topics.length > MAX_TRANSACTION_TOPICS) return { kind: "full", of: "topics" };
  if (groups.length > MAX_TRANSACTION_GROUPS) return { kind: "full", of: "groups" };
  const isWithin = sum(topics, ({ partitions }) => partitions.length) <= MAX_TRANSACTION_PARTITIONS;
  return isWithin ? undefined : { kind: "full", of: "partitions" };
}
