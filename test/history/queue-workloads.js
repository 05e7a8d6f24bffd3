import { upTo } from "../../src/base/collections.ts";

/** The queue whose history is checked, and one that is deleted under its worker. They share both topics. */
export const CHECKED_QUEUE = "checked";
export const DOOMED_QUEUE = "doomed";
export const JOB_TOPICS = ["jobs", "jobs-dead"];
const MAX_CALM_RECEIVES = 1000;

/** Producers of jobs, workers and their administrator, on top of a run's `Clients`. */
export class QueueClients {
  #serial = 0;

  constructor(clients, { settings, redrives }) {
    Object.assign(this, { clients, redrives, dice: clients.dice });
    this.settings = { topic: JOB_TOPICS[0], deadLetterTopic: JOB_TOPICS[1], ...settings };
  }

  async producer() {
    const { clients, dice } = this;
    while (await clients.next(0.7)) {
      const jobs = upTo(1 + dice.below(8)).map(() => {
        const delayMs = dice.chance(0.5) ? dice.below(5000) : undefined;
        return {
          id: `j${this.#serial++}${dice.chance(0.2) ? " poisoned" : ""}`,
          priority: dice.pick([0, 0, 0, 0, 0, 9]),
          delayMs,
          ttlMs: dice.chance(0.15) ? (delayMs ?? 0) + 1 + dice.below(1500) : undefined,
        };
      });
      await this.call("produceJobs", JOB_TOPICS[0], { jobs });
    }
  }

  /** It never acknowledges a poisoned job. At times it is killed with messages in hand, or uses an old receipt. */
  async worker(queue = CHECKED_QUEUE) {
    const { clients, dice } = this;
    const old = [];
    const slowness = dice.pick([1, 1, 4]);
    while (await clients.next(slowness)) {
      const { value: messages = [] } = await this.call("receive", queue, {
        maxMessages: 1 + dice.below(4),
        waitMs: dice.pick([0, 300]),
      });
      if (messages.length === 0) continue;
      const receipts = messages.map(({ receipt }) => receipt);
      old.push(...receipts);
      if (dice.chance(0.15)) continue;
      if (dice.chance(0.3))
        await clients.pause(1).then(() => this.call("settle", queue, { action: "extend", receipts }));
      await clients.pause(0.5);
      for (const [isPoisoned, actions] of [
        [false, ["ack", "ack", "ack", "release"]],
        [true, ["release", "reject"]],
      ]) {
        const own = messages.filter(({ id }) => id.endsWith("poisoned") === isPoisoned).map(({ receipt }) => receipt);
        if (own.length === 0) continue;
        // It races with the dead letters for their offset.
        const racing =
          isPoisoned &&
          dice.chance(0.5) &&
          clients.pause(0.1).then(() => this.call("produceJobs", JOB_TOPICS[1], { jobs: [{ id: "other" }] }));
        await Promise.all([this.call("settle", queue, { action: dice.pick(actions), receipts: own }), racing]);
      }
      if (dice.chance(0.3)) await this.call("settle", queue, { action: "extend", receipts: [dice.pick(old)] });
    }
  }

  async administrator() {
    const { clients, dice } = this;
    while (await clients.next(2)) {
      await this.call(this.redrives && dice.chance(0.5) ? "redrive" : "describeQueue", CHECKED_QUEUE);
      await this.call(dice.chance(0.7) ? "putQueue" : "deleteQueue", DOOMED_QUEUE, this.settings);
    }
  }

  /** Once every hold and delay has ended, one worker takes all that is left. Returns what stopped it. */
  async drain() {
    await this.call("deleteQueue", DOOMED_QUEUE);
    for (let count = 0; count < MAX_CALM_RECEIVES; count++) {
      const { value, error } = await this.call("receive", CHECKED_QUEUE, { maxMessages: 20, waitMs: 0, final: true });
      if (!value) return `a receive fails: ${error?.detail}`;
      // Its time may all have gone on dead letters and scans.
      if (value.incomplete) continue;
      if (value.length === 0) return (await this.call("auditQueue", CHECKED_QUEUE)).error?.detail;
      await this.call("settle", CHECKED_QUEUE, { action: "ack", receipts: value.map(({ receipt }) => receipt) });
    }
    return "the queue never empties";
  }

  call(operation, name, fields) {
    const { history, cluster, nowMs } = this.clients;
    const settle = history.beginQueueCall({ operation, name, ...fields, startMs: nowMs(), endMs: Infinity });
    return this.clients.wait(cluster.send(operation, name, fields), (answer) => settle({ ...answer, endMs: nowMs() }));
  }
}
