import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { hasCode, invalid, required } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Claim } from "../groups/classic/commands.ts";
import { pendOffsets } from "../groups/classic/offsets.ts";
import type { OffsetCommit } from "../groups/commands.ts";
import { type Arrival, overtaken, refuseIfLate, refuseIfOvertaken, refuseIfTooOld } from "../journal/late-requests.ts";
import type { TransactionClaim } from "../journal/participant.ts";
import { type Lane, laneIdOf } from "../lane/lanes.ts";
import type { Topic } from "../topics/topic.ts";
import { TransactionApi } from "./api.ts";
import { isPooledId } from "./names.ts";
import {
  isSameEpoch,
  type KafkaProducer,
  laneIdsIn,
  type Participants,
  type ProducerEpoch,
  type TopicPartitions,
  type Transaction,
} from "./state.ts";
import type { TransactionalId } from "./transactional-id.ts";

export type ProducerRefusalReason = "fenced" | "unknown_producer" | "invalid_state" | "invalid_timeout";

/** A refusal that only Kafka's protocol has a code for. */
export class ProducerRefusal extends Error {
  constructor(
    readonly reason: ProducerRefusalReason,
    detail: string,
  ) {
    super(detail);
  }
}

/** Who a request is from. */
export interface Transactor {
  transactionalId: string;
  producer: ProducerEpoch;
  /** With KIP-890, each end raises the epoch, and a write adds its partition or group to the transaction. */
  usesKip890: boolean;
}

export interface PartitionsToAdd {
  topic: Topic;
  partitions: number[];
}

/** Throws unless the transaction may write to the partition. */
export type ClaimFor = (topic: Topic, partition: number, lane: Lane) => Promise<TransactionClaim>;

/** Serves Kafka's transactional producers. Any process can serve any of their requests. */
export class KafkaProducers extends TransactionApi {
  /** Fences every earlier instance, and ends its transaction. An instance that goes on gives what it has as `from`. */
  async init(
    name: string,
    timeoutMs: number,
    from?: ProducerEpoch,
    requester = this.trusted(),
  ): Promise<ProducerEpoch> {
    const { context, directory } = this.services;
    this.checkUse(name, requester);
    await this.requireLevel();
    await this.checkTimeout(timeoutMs);
    const start = async (id: TransactionalId): Promise<ProducerEpoch> => {
      const { producer, inits } = id.state;
      if (from && producer && isSameEpoch(producer.previous, from)) return this.afterFinishing(id, producer);
      if (from && producer && !isSameEpoch(producer, from)) throw fenced(name);
      refuseIfLate(context.runtime, requester, producer?.arrivalMs);
      const command = { inits, from: producer && from, timeoutMs, arrivalMs: requester.arrivalMs };
      const outcome = await id.append({ kind: "init", ...command, ...(await id.forRaising()) });
      if (outcome.kind !== "started") throw overtaken();
      return this.afterFinishing(id, outcome.producer);
    };
    return directory.using(name, start, { create: true });
  }

  async addPartitions(by: Transactor, added: readonly PartitionsToAdd[], requester = this.trusted()): Promise<void> {
    for (const { topic } of added) requester.grants.require(...NEEDS.writeTopic, topic.name);
    await this.using(by, requester, (id) => this.add(id, by, { topics: added.map(named), groups: [] }, requester));
  }

  /** Throws unless the partition has been added to the producer's open transaction. */
  verifyAdded(by: Transactor, topic: Topic, partition: number, requester = this.trusted()): Promise<void> {
    return this.using(by, requester, (id) => {
      const added = openTransactionOf(id, by).topics.find((one) => one.id === topic.id);
      return added?.partitions.includes(partition) ? Promise.resolve() : Promise.reject(notAdded());
    });
  }

  async addGroup(by: Transactor, name: string, requester = this.trusted()): Promise<void> {
    this.checkUse(by.transactionalId, requester);
    requester.grants.require(...NEEDS.joinGroup, name);
    await this.requireLevel();
    const { id } = await this.services.groups.using(name, ({ entry }) => Promise.resolve(entry), { create: true });
    await this.using(by, requester, (own) => this.add(own, by, { topics: [], groups: [{ name, id }] }, requester));
  }

  /** For one produce request. `written` are those of its partitions that exist, and that the caller may write to. */
  async beginWriting(
    by: Transactor,
    written: readonly PartitionsToAdd[],
    requester = this.trusted(),
  ): Promise<ClaimFor> {
    const prepare = async (id: TransactionalId): Promise<ClaimFor> => {
      const transaction = by.usesKip890 ? await this.addLanes(id, by, written, requester) : openTransactionOf(id, by);
      return (topic, partition, lane) => {
        const added = transaction.topics.find((one) => one.id === topic.id);
        const isAdded = by.usesKip890
          ? added && laneIdsIn(added).includes(lane.id)
          : added?.partitions.includes(partition);
        if (isAdded) return id.claimIn(lane, transaction);
        throw notAdded();
      };
    };
    // Without KIP-890, only the journal can tell which transaction a request belongs to.
    return this.using(by, requester, prepare, { mayBeStale: by.usesKip890 });
  }

  /** The partitions must exist. */
  async commitOffsets(
    by: Transactor,
    { group: name, ...claim }: Claim & { group: string },
    offsets: readonly OffsetCommit[],
    requester = this.trusted(),
  ): Promise<void> {
    this.checkUse(by.transactionalId, requester);
    requester.grants.require(...NEEDS.joinGroup, name);
    for (const { topic } of offsets) requester.grants.require(...NEEDS.readTopic, topic);
    await this.requireLevel();
    await this.services.groups.using(
      name,
      async (group) => {
        const transaction = await this.using(by, requester, async (id) => {
          if (!by.usesKip890 && !openTransactionOf(id, by).groups.some((added) => added.name === name))
            throw new ProducerRefusal("invalid_state", "The group has not been added to the transaction.");
          const open = await this.add(id, by, { topics: [], groups: [{ name, id: group.entry.id }] }, requester);
          return id.claimIn(group.participant, open);
        });
        await pendOffsets(group, { claim, transaction }, offsets, requester);
      },
      { create: claim.generation < 0 },
    );
  }

  /** Resolves once every participant has the end. It returns the id and epoch for the next transaction. */
  end(by: Transactor, isCommit: boolean, requester = this.trusted()): Promise<ProducerEpoch> {
    return this.using(by, requester, async (id) => {
      const { runtime } = this.services.context;
      const { producer, transactions, inits } = id.state;
      if (producer && isSameEpoch(producer.previous, by.producer)) return this.endAgain(id, producer, isCommit);
      const current = checkedProducer(id, by);
      const [open] = transactions;
      if (open && !open.decision) {
        if (!by.usesKip890) refuseIfLate(runtime, requester, open.arrivalMs);
        const raise = by.usesKip890 ? await id.forRaising() : undefined;
        const decided = await id.decide({ serial: open.serial, isCommit, raise });
        if (!decided?.isNew) throw overtaken();
        await id.finish(decided.transaction, { isOwnDecision: true });
        return required(decided.producer, "a producer");
      }
      if (!by.usesKip890) return this.endAgain(id, current, isCommit);
      if (isCommit) throw noOpenTransaction();
      // A write may still be on its way, and the new epoch keeps it from beginning a transaction.
      const { timeoutMs, arrivalMs } = current;
      const outcome = await id.append({
        kind: "init",
        inits,
        from: by.producer,
        timeoutMs,
        arrivalMs,
        ...(await id.forRaising()),
      });
      if (outcome.kind !== "started") throw overtaken();
      return this.afterFinishing(id, outcome.producer);
    });
  }

  /** Answers a retry of an end that has been decided. */
  private async endAgain(id: TransactionalId, producer: KafkaProducer, isCommit: boolean): Promise<ProducerEpoch> {
    const { lastEnd, previous } = producer;
    const current = await this.afterFinishing(id, producer);
    if (isCommit ? lastEnd === "commit" : lastEnd !== "commit" && (lastEnd ?? previous)) return current;
    throw lastEnd === "forced" || (isCommit && previous) ? fenced(id.entry.name) : noOpenTransaction();
  }

  private async afterFinishing(id: TransactionalId, { id: producerId, epoch }: ProducerEpoch): Promise<ProducerEpoch> {
    await id.settle(id.unfinished.filter(({ decision }) => decision));
    return { id: producerId, epoch };
  }

  /** The epoch names the transaction, so what this process last read is enough if it has that epoch and all the lanes. */
  private async addLanes(
    id: TransactionalId,
    by: Transactor,
    written: readonly PartitionsToAdd[],
    request: Arrival,
  ): Promise<Transaction> {
    const [open] = id.state.transactions;
    const known = new Set(
      open && !open.decision && isSameEpoch(id.state.producer, by.producer) ? open.topics.flatMap(laneIdsIn) : [],
    );
    const hasLanes = ({ topic, partitions }: PartitionsToAdd): boolean =>
      partitions.every((partition) => known.has(laneIdOf(topic, partition)));
    if (open && known.size > 0 && written.every(hasLanes)) return open;
    if (!isSameEpoch(id.state.producer, by.producer)) await id.journal.catchUp();
    return this.add(id, by, { topics: written.map(named), groups: [] }, request);
  }

  /** Begins a transaction if none is open. It writes nothing if the open one has all these participants. */
  private async add(id: TransactionalId, by: Transactor, added: Participants, request: Arrival): Promise<Transaction> {
    const { runtime } = this.services.context;
    checkedProducer(id, by);
    const { serial: lastSerial, usedAtMs, transactions } = id.state;
    const open = transactions.find(({ decision }) => !decision);
    if (open && hasAll(open, added)) return open;
    refuseIfTooOld(runtime, request);
    // Without KIP-890, a request from before the last transaction ended would begin another.
    if (!open && !by.usesKip890) refuseIfOvertaken(runtime, request, [{ arrivalMs: usedAtMs }]);
    await this.afterFinishing(id, by.producer);
    const serial = open?.serial ?? lastSerial + 1;
    const outcome = await id.append({
      kind: "add",
      producer: by.producer,
      serial,
      arrivalMs: request.arrivalMs,
      ...added,
    });
    if (outcome.kind === "open") return outcome.transaction;
    checkedProducer(id, by);
    throw overtaken();
  }

  /** A transaction that is past its deadline is aborted first. */
  private async using<Result>(
    { transactionalId: name }: Transactor,
    requester: Requester,
    work: (id: TransactionalId) => Promise<Result>,
    options?: { mayBeStale: boolean },
  ): Promise<Result> {
    this.checkUse(name, requester);
    const settledFirst = async (id: TransactionalId): Promise<Result> => {
      await id.settle(id.unfinished.filter(({ decision }) => !decision));
      return work(id);
    };
    return this.services.directory.using(name, settledFirst, options).catch((error: unknown) => {
      throw hasCode(error, "transaction_not_found") ? new ProducerRefusal("unknown_producer", error.message) : error;
    });
  }

  private checkUse(name: string, { grants }: Requester): void {
    grants.require(...NEEDS.useTransactionalId, name);
    if (isPooledId(name)) throw invalid("transactionalId", `${quote(name)} is kept for transactions over HTTP.`);
  }

  private async checkTimeout(timeoutMs: number): Promise<void> {
    const maxMs = (await this.services.defaults.read()).maxTransactionMs;
    if (timeoutMs > 0 && timeoutMs <= maxMs) return;
    const detail = `transaction.timeout.ms must be from 1 to the cluster's transaction.max.timeout.ms, which is ${maxMs}.`;
    throw new ProducerRefusal("invalid_timeout", detail);
  }
}

function named({ topic: { name, id, laneCount }, partitions }: PartitionsToAdd): TopicPartitions {
  return { name, id, laneCount, partitions };
}

function hasAll(open: Participants, { topics, groups }: Participants): boolean {
  const hasTopic = ({ id, partitions }: TopicPartitions): boolean => {
    const known = new Set(open.topics.find((topic) => topic.id === id)?.partitions);
    return partitions.every((partition) => known.has(partition));
  };
  return topics.every(hasTopic) && groups.every(({ id }) => open.groups.some((group) => group.id === id));
}

function checkedProducer({ state: { producer }, entry }: TransactionalId, by: Transactor): KafkaProducer {
  if (producer && isSameEpoch(producer, by.producer)) return producer;
  if ([producer?.id, producer?.previous?.id].includes(by.producer.id)) throw fenced(entry.name);
  throw new ProducerRefusal("unknown_producer", `Transactional id ${quote(entry.name)} has another producer id.`);
}

function openTransactionOf(id: TransactionalId, by: Transactor): Transaction {
  checkedProducer(id, by);
  const [open] = id.state.transactions;
  if (open && !open.decision) return open;
  throw noOpenTransaction();
}

function noOpenTransaction(): ProducerRefusal {
  return new ProducerRefusal("invalid_state", "The producer has no open transaction.");
}

function fenced(name: string): ProducerRefusal {
  const detail = `A newer producer has transactional id ${quote(name)}, or this one's transaction has timed out or been aborted.`;
  return new ProducerRefusal("fenced", detail);
}

function notAdded(): ProducerRefusal {
  return new ProducerRefusal("invalid_state", "The partition has not been added to the transaction.");
}
