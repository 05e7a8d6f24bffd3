import { BucketlogError } from "../../../src/base/errors.ts";
import { TransactionAdmin } from "../../../src/transactions/admin.ts";
import { AtomicWrites } from "../../../src/transactions/atomic-writes.ts";
import { ProducerRefusal } from "../../../src/transactions/kafka-producers.ts";
import { addPartition, fetchAsKafka, produceInTransaction, producersOf } from "../../support/kafka-transactions.js";

/** As in the other operations, a record's id travels in a header. */
const toRecord = ({ id, key, partition, size }) => ({
  partition,
  key: Buffer.from(key),
  value: Buffer.alloc(size),
  headers: [{ key: Buffer.from(id), value: null }],
});

const asKafka =
  (operation) =>
  (...args) =>
    operation(...args).then(
      (value) => value ?? {},
      (error) =>
        Promise.reject(error instanceof ProducerRefusal ? new BucketlogError(error.reason, error.message) : error),
    );

/** What a transaction's client, or an operator, can ask of a process. */
export const TRANSACTION_OPERATIONS = {
  transact: ({ transactions }, { writes, ...request }) =>
    new AtomicWrites(transactions).write({
      ...request,
      writes: writes.map(({ records, ...write }) => ({ ...write, records: records.map(toRecord) })),
    }),
  initProducer: asKafka((process, name, timeoutMs, from) => producersOf(process).init(name, timeoutMs, from)),
  addPartition: asKafka(addPartition),
  addGroup: asKafka((process, by, group) => producersOf(process).addGroup(by, group)),
  produceInTransaction: asKafka(async (process, by, { records, ...batch }) => ({
    baseOffset: await produceInTransaction(process, by, { ...batch, records: records.map(toRecord) }),
  })),
  commitInTransaction: asKafka((process, by, group, offsets) =>
    producersOf(process).commitOffsets(by, { group, generation: -1, memberId: "", instanceId: null }, offsets),
  ),
  endTransaction: asKafka((process, by, isCommit) => producersOf(process).end(by, isCommit)),
  stableOffset: async ({ coordinator }, group, { topic, partition }) =>
    (await coordinator.committed(group, [topic], undefined, true)).get(topic)?.get(partition) ?? { offset: 0 },
  async fetchAsKafka(process, request) {
    const { records, nextOffset } = await fetchAsKafka(process, request);
    return { nextOffset, records: records.map(({ offset, headers }) => ({ offset, id: `${headers[0].key}` })) };
  },
  listTransactions: ({ transactions }) => new TransactionAdmin(transactions).listOpen(),
  abortTransaction: ({ transactions }, name, serial) => new TransactionAdmin(transactions).abort(name, serial),
};
