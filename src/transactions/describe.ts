import { isPooledId } from "./names.ts";
import type { KafkaProducer, Transaction } from "./state.ts";
import type { TransactionalId } from "./transactional-id.ts";

export interface TransactionDescription {
  transactionalId: string;
  serial: number;
  protocol: "http" | "kafka";
  /** It is `committing` or `aborting` from its decision until every participant has its end. */
  state: "open" | "committing" | "aborting";
  producerId: number;
  producerEpoch: number;
  startedAt: number;
  deadline: number;
  topics: { name: string; partitions: number[] }[];
  groups: string[];
}

export interface TransactionalIdSummary {
  name: string;
  producer?: Pick<KafkaProducer, "id" | "epoch" | "timeoutMs" | "lastEnd">;
  transactions: TransactionDescription[];
}

export function summarise({
  entry: { name },
  state: { producer },
  unfinished,
}: TransactionalId): TransactionalIdSummary {
  return {
    name,
    producer: producer && {
      id: producer.id,
      epoch: producer.epoch,
      timeoutMs: producer.timeoutMs,
      lastEnd: producer.lastEnd,
    },
    transactions: unfinished.map((transaction) => describe(name, transaction)),
  };
}

function describe(name: string, transaction: Transaction): TransactionDescription {
  const { serial, decision, producerId, epoch, startedAtMs, deadlineMs, topics, groups } = transaction;
  return {
    transactionalId: name,
    serial,
    protocol: isPooledId(name) ? "http" : "kafka",
    state: decision === "commit" ? "committing" : decision ? "aborting" : "open",
    producerId,
    producerEpoch: epoch,
    startedAt: startedAtMs,
    deadline: deadlineMs,
    topics: topics.map((topic) => ({ name: topic.name, partitions: topic.partitions })),
    groups: groups.map((group) => group.name),
  };
}
