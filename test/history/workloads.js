import { upTo } from "../../src/base/collections.ts";

const MAX_ATTEMPTS = 6;
/** As in Kafka's idempotent producers. */
const MAX_IN_FLIGHT = 5;
const YEAR_MS = 365 * 86_400_000;

/**
 * The clients of a run, for simulated and real processes alike. `cluster.send(operation, ...arguments)` picks a process
 * and gives `{ done, gaveUp }`: `done` resolves if that process ever answers, to `{ value }` or `{ error }`, and
 * `gaveUp` when the client has stopped waiting. What a process says after that is still recorded. It may also give
 * `arrived`, if it knows when the process began on the request.
 */
export class Clients {
  #serial = 0;
  /** Whether some records are dated well before or after they are sent. */
  hasOddTimes = false;

  constructor({ cluster, history, topics, dice, nowMs, pause, isGoing }) {
    Object.assign(this, { cluster, history, topics, dice, nowMs, pause, isGoing });
  }

  /** Sends each request once. */
  async plainProducer() {
    while (await this.next()) await this.write(this.newRequest());
  }

  async keyedProducer() {
    while (await this.next()) {
      const request = this.newRequest();
      await this.#retry({
        ...request,
        idempotencyKey: request.records[0].id,
        window: this.topics[request.topic].keyWindow,
      });
    }
  }

  async sequencedProducer(window) {
    const topic = this.#anyTopic();
    const partition = this.dice.below(this.topics[topic].partitions);
    let producer;
    for (let sequence = 0, epoch = 0; await this.next();) {
      producer ??= (await this.#ask("newProducerId")).value;
      if (producer === undefined) continue;
      const request = this.newRequest(topic, partition);
      const inSequence = window.count > 1000 && !this.topics[topic].isReplaced;
      const { value } = await this.#retry({
        ...request,
        producer,
        epoch,
        sequence,
        partition,
        serial: this.#serial,
        window,
        inSequence,
      });
      sequence += request.records.length;
      if (value && this.dice.chance(0.6)) continue;
      // As Kafka's clients do, it starts afresh once it has given up on a batch: in a new epoch, or with a new id.
      sequence = 0;
      if (this.dice.chance(0.5)) epoch++;
      else producer = undefined;
    }
  }

  /** As Kafka's producers do: sends several batches without waiting, and again from the first that was not acknowledged. */
  async pipelinedProducer(window) {
    const topic = this.#anyTopic();
    const partition = this.dice.below(this.topics[topic].partitions);
    const isPipelined = window.count > 1000 && !this.topics[topic].isReplaced;
    let [producer, sequence, inFlight] = [undefined, 0, []];
    while (await this.next()) {
      producer ??= (await this.#ask("newProducerId")).value;
      if (producer === undefined) continue;
      for (const wanted = 2 + this.dice.below(MAX_IN_FLIGHT - 1); inFlight.length < wanted;) {
        const request = this.newRequest(topic, partition);
        inFlight.push({ ...request, producer, epoch: 0, sequence, partition, window, isPipelined, isBatch: true });
        sequence += request.records.length;
      }
      const sending = [];
      for (const request of inFlight)
        sending.push(await this.pause(0.01).then(() => ({ answer: this.write(request) })));
      const answers = await Promise.all(sending.map(({ answer }) => answer));
      const firstFailed = answers.findIndex(({ value }) => !value);
      inFlight = firstFailed === -1 ? [] : inFlight.slice(firstFailed);
      // Any but the first may simply have overtaken the one before it.
      if (answers[0].error?.code !== "out_of_sequence") continue;
      if (isPipelined) this.history.refusedInSequence.push(inFlight[0]);
      [producer, sequence, inFlight] = [undefined, 0, []];
    }
  }

  async timeLookups() {
    while (await this.next()) {
      const topic = this.#anyTopic();
      const partition = this.dice.below(this.topics[topic].partitions);
      const timestamp = this.dice.chance(0.2) ? "newest" : this.nowMs() - this.dice.below(8000);
      await this.wait(
        this.cluster.send("lookUp", topic, partition, timestamp),
        this.history.beginLookup(topic, partition, timestamp),
      );
    }
  }

  async conditionalProducer() {
    while (await this.next()) {
      const topic = this.#anyTopic();
      const { value } = await this.read(topic, 0, "latest");
      if (value) await this.write({ ...this.newRequest(topic, 0), expectedOffset: value.highWatermark });
    }
  }

  async tailingReader() {
    const topic = this.#anyTopic();
    const partition = this.dice.below(this.topics[topic].partitions);
    for (let from = "earliest"; await this.next();) {
      const { value, error } = await this.read(topic, partition, from, { waitMs: 300 });
      if (value) from = value.nextOffset;
      else if (error?.code === "offset_out_of_range") from = "earliest";
    }
  }

  async seekingReader() {
    while (await this.next()) {
      const topic = this.#anyTopic();
      const partition = this.dice.below(this.topics[topic].partitions);
      const from = this.dice.pick(["earliest", "latest", { timestamp: this.nowMs() - this.dice.below(8000) }]);
      const { value } = await this.read(topic, partition, from);
      if (value) await this.read(topic, partition, this.dice.below(value.highWatermark + 1));
    }
  }

  /** Adds partitions, deletes records, and deletes topics and makes them again, as far as each topic allows. */
  async administrator() {
    while (await this.next(4)) {
      const name = this.#anyTopic();
      const topic = this.topics[name];
      if (topic.isReplaced && this.dice.chance(0.6)) {
        await this.#ask("deleteTopic", name);
        await this.#ask("createTopic", topic.definition);
      } else if (topic.retentionMs) {
        const before = this.dice.below(((await this.read(name, 0, "latest")).value?.highWatermark ?? 0) + 1);
        const settle = this.history.beginTruncation(name, 0, before);
        await this.wait(this.cluster.send("deleteRecords", name, 0, before), settle);
      } else if (!topic.compacts && topic.partitions < 6) {
        const partitions = topic.partitions + 1;
        if ((await this.#ask("addPartitions", name, partitions)).value && !topic.isReplaced)
          topic.partitions = partitions;
      }
    }
  }

  newRequest(topic = this.#anyTopic(), fixedPartition) {
    const { dice } = this;
    const { compacts, partitions, largeBytes } = this.topics[topic];
    const mode = dice.pick(["partition", "key", "neither"]);
    const records = upTo(1 + dice.below(4)).map(() => {
      const id = `r${this.#serial++}`;
      const partition = fixedPartition ?? (mode === "partition" || compacts ? dice.below(partitions) : undefined);
      const key = compacts ? `k${dice.below(8)}/${partition}` : mode === "key" ? `k${dice.below(100)}` : null;
      const value =
        compacts && dice.chance(0.2) ? null : id.padEnd(dice.chance(0.25) ? dice.below(largeBytes) : 0, ".");
      const sentMs = this.nowMs();
      const aheadMs = this.hasOddTimes && dice.chance(0.2) ? dice.pick([-3000, 3000, YEAR_MS]) : 0;
      return { id, key, value, partition, sentMs, timestamp: sentMs + aheadMs - dice.below(200) };
    });
    return { topic, records, partitioner: dice.pick(["sticky", "round-robin"]) };
  }

  write(request) {
    const attempt = this.history.beginWrite(request);
    const topicIds = this.cluster.watchTopic(request.topic);
    const sent = this.cluster.send(request.isBatch ? "produceBatch" : "produce", request);
    void sent.arrived?.then(attempt.arrived);
    return this.wait(sent, ({ value, error }) =>
      value ? attempt.acknowledged(value, topicIds()) : attempt.failed(error, topicIds()),
    );
  }

  read(topic, partition, from, { waitMs = 0, final = false } = {}) {
    const record = this.history.beginRead(topic, partition, from);
    const maxRecords = final ? 10_000 : 1 + this.dice.below(20);
    return this.wait(this.cluster.send("fetch", { topic, partition, from, waitMs, maxRecords }), ({ value, error }) =>
      record({ ...value, error, final }),
    );
  }

  /** Reads every partition to its end. Returns what stopped it, if anything did. */
  async readEverything(topic, partitions) {
    for (const partition of upTo(partitions)) {
      for (let from = "earliest", end = Infinity; from === "earliest" || from < end;) {
        const { value, error } = await this.read(topic, partition, from, { final: true });
        if (value) [from, end] = [value.nextOffset, value.highWatermark];
        else return `${topic}/${partition} cannot be read: ${error?.detail ?? "no answer"}`;
      }
    }
    return undefined;
  }

  /** It sometimes repeats a request that succeeded, as a client does whose answer was lost on the way. */
  async #retry(request) {
    let answer = {};
    for (let attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
      const latest = await this.write(request);
      if (!answer.value) answer = latest;
      if (
        answer.value
          ? this.dice.chance(0.7)
          : latest.error?.retriable === false && latest.error.code !== "outcome_unknown"
      )
        break;
      await this.pause(0.3);
    }
    return answer;
  }

  #ask(operation, ...args) {
    return this.wait(this.cluster.send(operation, ...args), () => undefined);
  }

  wait({ done, gaveUp }, record) {
    return Promise.race([done.then((answer) => (record(answer), answer)), gaveUp.then(() => ({}))]);
  }

  async next(slowness = 1) {
    await this.pause(slowness);
    return this.isGoing();
  }

  #anyTopic() {
    return this.dice.pick(Object.keys(this.topics));
  }
}
