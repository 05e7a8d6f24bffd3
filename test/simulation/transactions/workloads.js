import { upTo } from "../../../src/base/collections.ts";

const KEYS = ["k1", "k2", "k3"];
const MAX_ATTEMPTS = 4;
const UNANSWERED = { error: { code: "outcome_unknown", retriable: true } };

/** What the clients sent and were told, and the clients that use no transactional id. */
export class Workloads {
  /** Each has its `records`, and an `outcome` of committed, aborted or unknown. */
  transactions = [];
  reads = [];
  /** A count of events, since no clock can order them. */
  now = 0;
  #ids = 0;

  constructor(cluster) {
    Object.assign(this, { cluster, dice: cluster.dice, plan: cluster.plan });
  }

  pause(slowness = 1) {
    return this.cluster.time.sleep(slowness * this.plan.pauseMs * 2 * this.dice.random());
  }

  /** The answer, if it comes before the client gives up. `onAnswer` gets it however late it is. */
  async ask(operation, args, onAnswer) {
    const { done, gaveUp } = this.cluster.send(operation, ...args);
    if (onAnswer) void done.then(onAnswer);
    return (await Promise.race([done, gaveUp.then(() => undefined)])) ?? UNANSWERED;
  }

  newRecords(topic, count = 1 + this.dice.below(3)) {
    const { pick, below } = this.dice;
    const partition = below(this.plan.partitions);
    return upTo(count).map(() => ({
      id: `r${this.#ids++}`,
      topic,
      partition,
      key: pick(KEYS),
      size: pick([1, 1, 300]),
    }));
  }

  /** Some batches, each for one partition. */
  newBatches() {
    const topics = ["whole", ...["whole", ...this.plan.otherTopics].filter(() => this.dice.chance(0.6))];
    return topics.map((topic) => this.newRecords(topic));
  }

  newTransaction(batches) {
    const transaction = { records: batches.flat(), outcome: "aborted", commitSentAt: Infinity };
    this.transactions.push(transaction);
    return transaction;
  }

  /** Transactions over HTTP. One with a key is sent again until it has an answer. */
  async requests() {
    const { cluster, dice } = this;
    let endOffset = 0;
    while (cluster.isStormy) {
      const batches = this.newBatches();
      const transaction = Object.assign(this.newTransaction(batches), { outcome: "unknown", commitSentAt: this.now++ });
      const writes = batches.map((records) => ({ topic: records[0].topic, records }));
      if (dice.chance(0.2)) writes[0].expectedOffset = endOffset;
      const request = { writes, idempotencyKey: dice.chance(0.7) ? batches[0][0].id : undefined };
      let unrefused = 0;
      const onAnswer = ({ value, error }) => {
        if (value) this.#notePlaced(transaction, value);
        else if (error.code !== "outcome_unknown" && --unrefused === 0) transaction.outcome = "aborted";
        endOffset = value?.[0].endOffsets[0].endOffset ?? error.endOffset ?? endOffset;
      };
      for (let attempt = 0; attempt < (request.idempotencyKey ? MAX_ATTEMPTS : 1); attempt++) {
        unrefused++;
        if (transaction.outcome === "aborted") transaction.outcome = "unknown";
        const { value, error } = await this.ask("transact", [request], onAnswer);
        if (value ? !cluster.strikes("request_delayed") : !error.retriable) break;
      }
      await this.pause();
    }
  }

  #notePlaced(transaction, writes) {
    const offsets = writes.flatMap(({ results }) => results.map(({ offset }) => offset));
    if (
      transaction.outcome === "committed" &&
      transaction.records.some(({ offset }, index) => offset !== offsets[index])
    )
      this.cluster.violations.push(["duplicate", `a retry of ${transaction.records[0].id} got other offsets`]);
    transaction.outcome = "committed";
    transaction.records.forEach((record, index) => (record.offset = offsets[index]));
  }

  /** Records outside any transaction, between the others. Those in `input` are for the processors and the copier. */
  async plainProducer(topics) {
    while (this.cluster.isStormy) {
      const records = this.newRecords(this.dice.pick(topics));
      await this.ask("produce", [
        { topic: records[0].topic, records: records.map((one) => ({ ...one, id: `plain-${one.id}`, value: "" })) },
      ]);
      await this.pause(2);
    }
  }

  /** Members of a group that copy `input` to `processed`. Resolves once a poll in calm weather has nothing left. */
  async processor(isGoing) {
    const { cluster, dice } = this;
    const joining = { topics: ["input"], instanceId: `p${this.#ids++}`, sessionTimeoutMs: this.plan.sessionTimeoutMs };
    const copy = (records) =>
      records.length > 0 ? [{ topic: "processed", records: records.map(({ id }) => ({ id, key: id, size: 1 })) }] : [];
    for (let cursor, earlier; isGoing(); await this.pause(0.5)) {
      const fields = { ...joining, autoOffsetReset: "earliest", maxRecords: dice.pick([1, 4]), waitMs: 0 };
      // A poll that is sent again gives records whose transaction may have committed.
      if (earlier && cluster.strikes("cursor_used_again")) cursor = earlier;
      const { value: polled, error } = await this.ask("poll", ["processors", { ...fields, cursor }]);
      if (error && !error.retriable) cursor = undefined;
      if (error) continue;
      [earlier, cursor] = [cursor, polled.cursor];
      if (polled.records.length === 0) {
        if (!cluster.isStormy && polled.assignment.length === this.plan.partitions) return true;
        continue;
      }
      // Some batches span two polls, of which the second may have no records.
      const { value: more } = dice.chance(0.3) ? await this.ask("poll", ["processors", { ...fields, cursor }]) : {};
      if (more && !more.rejoined && isSameAssignment(polled, more)) {
        cursor = more.cursor;
        polled.records.push(...more.records);
      }
      const request = { writes: copy(polled.records), commit: { group: "processors", cursor } };
      if (cluster.strikes("cursor_used_again")) this.later(() => this.ask("transact", [request]));
      if ((await this.ask("transact", [request])).error) [earlier, cursor] = [];
    }
    return false;
  }

  /** As if the network held a request for a while. */
  later(send) {
    const { cluster, dice } = this;
    cluster.track(cluster.time.sleep(dice.pick([0, 100, 1500]) * dice.random()).then(send));
  }

  /** Reads committed records over HTTP or as a Kafka consumer, going on from its last read or from anywhere. */
  async reader(topics) {
    const { cluster, dice } = this;
    const positions = new Map();
    while (cluster.isStormy) {
      const [topic, partition] = [dice.pick(topics), dice.below(this.plan.partitions)];
      const reached = positions.get(`${topic} ${partition}`) ?? 0;
      const read = await this.read(topic, partition, dice.chance(0.6) ? reached : dice.below(reached + 1));
      positions.set(`${topic} ${partition}`, Math.max(reached, read?.nextOffset ?? read?.earliest ?? 0));
      await this.pause(0.3);
    }
  }

  async read(topic, partition, from, asKafka = this.dice.chance(0.5)) {
    const { pick } = this.dice;
    const waitMs = this.cluster.isStormy ? pick([0, 0, 200]) : 0;
    const onAnswer = ({ value }) => value && this.reads.push({ topic, partition, from, ...value, endedAt: this.now++ });
    const { value, error } = await (asKafka
      ? this.ask("fetchAsKafka", [{ topic, partition, offset: from, maxBytes: pick([300, 1 << 20]), waitMs }], onAnswer)
      : this.ask("fetch", [{ topic, partition, from, maxRecords: pick([2, 1000]), waitMs }], onAnswer));
    return value ?? error;
  }

  async operator() {
    const { cluster, dice } = this;
    while (cluster.isStormy) {
      await cluster.time.sleep(dice.between(0, 1200));
      if (this.plan.otherTopics.includes("cut") && cluster.strikes("records_deleted"))
        await this.ask("deleteRecords", ["cut", dice.below(this.plan.partitions), dice.pick(["latest", 2, 5, 9, 14])]);
      if (!cluster.strikes("operator_aborted")) continue;
      const open = dice.pick((await this.ask("listTransactions", [])).value?.transactions ?? []);
      if (open) await this.ask("abortTransaction", [open.transactionalId, open.serial]);
    }
  }
}

function isSameAssignment(...polls) {
  const [first, second] = polls.map(({ assignment }) => assignment.map(({ partition, epoch }) => [partition, epoch]));
  return first.join() === second.join();
}
