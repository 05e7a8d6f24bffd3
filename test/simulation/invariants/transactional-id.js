import { ok } from "node:assert/strict";

const areDistinct = (values) => new Set(values).size === values.length;

/** Throws unless the state is one that a transactional id's journal can be in. */
export function checkTransactionalIdState({ closed, serial, transactions, producer, firstProducerId }) {
  ok(!closed || (transactions.length === 0 && !producer), "a closed journal holds nothing");
  ok(!producer || firstProducerId === undefined, "a journal is a Kafka producer's or the pool's");
  ok(!producer || transactions.length <= 1, "a Kafka producer has one transaction at a time");
  ok(areDistinct(transactions.map(({ producerId }) => producerId)), "open transactions have different producer ids");
  ok(areDistinct(transactions.flatMap(({ key }) => key?.hash ?? [])), "a key has one attempt at a time");
  transactions.forEach((transaction, index) => {
    ok(transaction.serial < (transactions[index + 1]?.serial ?? serial + 1), "serials rise");
    const isCurrent = transaction.producerId === producer?.id && transaction.epoch === producer.epoch;
    ok(!producer || transaction.decision || isCurrent, "an undecided transaction is of the present epoch");
  });
}
