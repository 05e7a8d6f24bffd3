const MAX_ATTEMPTS = 4;

/** The instance can do no more with its epoch. */
class Failed extends Error {}

/** One instance of a Kafka producer. A newer one may take its transactional id without its knowing. */
class Instance {
  /** What it has been given, if it has started. */
  producer;
  #sequences = new Map();

  constructor(all, transactionalId) {
    Object.assign(this, { all, transactionalId, workloads: all.workloads, usesKip890: all.workloads.plan.usesKip890 });
  }

  async start() {
    const { workloads, transactionalId } = this;
    const { value, error } = await workloads.ask("initProducer", [
      transactionalId,
      workloads.plan.timeoutMs,
      this.producer,
    ]);
    if (error?.code === "fenced") this.isFenced = true;
    if (error) throw new Failed();
    this.#takeEpoch(value);
    this.all.starts.push({ transactionalId, instance: this, ...value, at: workloads.now++ });
  }

  /** Without KIP-890 it never sends a request twice, since the first could be taken for part of the next transaction. */
  async send(operation, args, onAnswer) {
    const { workloads, transactionalId, producer, usesKip890 } = this;
    const sentAt = workloads.now++;
    const isWrite = operation === "produceInTransaction" || (operation === "endTransaction" && args[0]);
    const ask = () =>
      workloads.ask(operation, [{ transactionalId, producer, usesKip890 }, ...args], (answer) => {
        if (answer.value && isWrite) this.all.writes.push({ transactionalId, instance: this, ...producer, sentAt });
        if (answer.value) onAnswer?.(answer.value);
      });
    if (usesKip890 && workloads.cluster.strikes("request_delayed")) {
      workloads.later(ask);
      // The client may have given up on a request that is still on its way.
      if (workloads.dice.chance(0.3)) throw new Failed();
    }
    for (let attempt = 0; attempt < (usesKip890 ? MAX_ATTEMPTS : 1); attempt++) {
      const { value, error } = await ask();
      if (value) return value;
      if (!error.retriable) break;
    }
    throw new Failed();
  }

  async produce(records) {
    const [{ topic, partition }] = records;
    if (!this.usesKip890) await this.send("addPartition", [{ topic, partition }]);
    const sequence = this.#sequences.get(`${topic} ${partition}`) ?? 0;
    const { baseOffset } = await this.send("produceInTransaction", [{ topic, partition, sequence, records }]);
    this.#sequences.set(`${topic} ${partition}`, sequence + records.length);
    records.forEach((record, index) => (record.offset = baseOffset + index));
  }

  async end(isCommit, transaction = {}) {
    if (isCommit) Object.assign(transaction, { outcome: "unknown", commitSentAt: this.workloads.now++ });
    const next = await this.send("endTransaction", [isCommit], () => isCommit && (transaction.outcome = "committed"));
    if (this.usesKip890) this.#takeEpoch(next);
  }

  #takeEpoch(producer) {
    this.producer = producer;
    this.#sequences.clear();
  }
}

/** Kafka's transactional producers, with what is needed to tell a zombie's writes. */
export class KafkaWorkloads {
  starts = [];
  /** The produces and commits that succeeded. */
  writes = [];

  constructor(workloads) {
    this.workloads = workloads;
  }

  /** Runs an instance, and now and then another with the same id beside it. */
  async withZombies(transactionalId, step) {
    const { cluster, dice } = this.workloads;
    const running = [this.runInstance(transactionalId, step, () => cluster.isStormy)];
    while (cluster.isStormy) {
      await cluster.time.sleep(dice.between(200, 1500));
      if (cluster.strikes("producer_replaced"))
        running.push(this.runInstance(transactionalId, step, () => cluster.isStormy));
    }
    await Promise.all(running);
  }

  /** Resolves to true if `step` does. */
  async runInstance(transactionalId, step, isGoing) {
    const { workloads } = this;
    const instance = new Instance(this, transactionalId);
    for (let mustStart = true; isGoing() && !instance.isFenced; await workloads.pause(0.5)) {
      try {
        if (mustStart) await instance.start();
        mustStart = false;
        if (await step(instance)) return true;
      } catch (error) {
        if (!(error instanceof Failed)) throw error;
        const mayAbort = !mustStart && instance.usesKip890 && workloads.dice.chance(0.5);
        mustStart =
          !mayAbort ||
          (await instance.end(false).then(
            () => false,
            () => true,
          ));
      }
    }
    return false;
  }

  /** A transaction of new records, which it commits, aborts, or leaves open. */
  produce = async (instance) => {
    const { workloads } = this;
    const batches = workloads.newBatches();
    const transaction = workloads.newTransaction(batches);
    for (const records of batches) {
      await instance.produce(records);
      await workloads.pause(0.2);
    }
    if (workloads.cluster.isStormy) await instance.end(workloads.dice.chance(0.65), transaction);
  };

  /** Copies some of `input` to `copied`, from its group's offset. True if in calm weather there is nothing left. */
  copy = async (instance) => {
    const { workloads } = this;
    const { cluster, dice, plan } = workloads;
    let isDone = !cluster.isStormy;
    for (let partition = 0; partition < plan.partitions; partition++) {
      const at = { topic: "input", partition };
      const { value: position } = await workloads.ask("stableOffset", ["copier", at]);
      const { value: page } =
        position && !position.isPending
          ? await workloads.ask("fetch", [{ ...at, from: position.offset, maxRecords: 3, waitMs: 0 }])
          : {};
      isDone &&= page?.records.length === 0;
      if (!page?.records.length) continue;
      await instance.produce(page.records.map(({ id }) => ({ id, topic: "copied", partition, key: id, size: 1 })));
      if (!instance.usesKip890) await instance.send("addGroup", ["copier"]);
      await instance.send("commitInTransaction", ["copier", [{ ...at, offset: page.nextOffset }]]);
      await instance.end(!cluster.isStormy || dice.chance(0.8));
    }
    return isDone;
  };
}
