import { TransactionAdmin } from "../../src/transactions/admin.ts";
import { AtomicWrites } from "../../src/transactions/atomic-writes.ts";
import { addPartition, fetchAsKafka, produceInTransaction, producersOf } from "./kafka-transactions.js";
import { toRecord, valuesOf } from "./world.js";

/** A transaction over HTTP. Each write is a topic and its records, which may be given as their values. */
export function transact(process, writes, fields = {}) {
  const toWrite = ([topic, records, options]) => ({ topic, records: records.map(toRecord), ...options });
  return new AtomicWrites(process.transactions).write({ writes: writes.map(toWrite), ...fields });
}

/** A Kafka producer whose every request goes to a new, cold process, unless `process` is given. */
export class TestProducer {
  #sequences = new Map();

  constructor(world, { transactionalId = "p", usesKip890 = true, timeoutMs = 60_000, process, options } = {}) {
    Object.assign(this, { transactionalId, usesKip890, timeoutMs, next: () => process ?? world.process(options) });
  }

  get by() {
    return { transactionalId: this.transactionalId, producer: this.producer, usesKip890: this.usesKip890 };
  }

  async start(from) {
    this.producer = await producersOf(this.next()).init(this.transactionalId, this.timeoutMs, from);
    this.#sequences.clear();
    return this;
  }

  /** Resolves to the first offset. */
  async send(topic, records, partition = 0) {
    if (!this.usesKip890) await addPartition(this.next(), this.by, { topic, partition });
    const sequence = this.#sequences.get(`${topic} ${partition}`) ?? 0;
    const batch = { topic, partition, sequence, records: records.map(toRecord) };
    const baseOffset = await produceInTransaction(this.next(), this.by, batch);
    this.#sequences.set(`${topic} ${partition}`, sequence + records.length);
    return baseOffset;
  }

  async sendOffsets(group, offsets, claim) {
    if (!this.usesKip890) await producersOf(this.next()).addGroup(this.by, group);
    const member = { group, generation: -1, memberId: "", instanceId: null, ...claim };
    await producersOf(this.next()).commitOffsets(this.by, member, offsets);
  }

  commit = () => this.#end(true);
  abort = () => this.#end(false);

  /** One whole transaction. */
  async run(isCommit, topic, records) {
    await this.send(topic, records);
    await this.#end(isCommit);
  }

  async #end(isCommit) {
    this.producer = await producersOf(this.next()).end(this.by, isCommit);
    if (this.usesKip890) this.#sequences.clear();
  }
}

export const startProducer = (world, options) => new TestProducer(world, options).start();
export const adminOf = ({ transactions }) => new TransactionAdmin(transactions);

/** The values that a Kafka consumer of committed records gets from all of partition 0. */
export async function valuesAsKafka(process, topic, fields) {
  const values = [];
  for (let { earliest: offset, stable } = await process.fetcher.offsets(topic, 0); offset < stable;) {
    const { records, nextOffset } = await fetchAsKafka(process, { topic, partition: 0, offset, ...fields });
    values.push(...valuesOf(records));
    offset = nextOffset;
  }
  return values;
}
