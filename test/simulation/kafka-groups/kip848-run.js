import { upTo } from "../../../src/base/collections.ts";
import { commitRefusal } from "../../../src/groups/classic/apply.ts";
import { isKip848 } from "../../../src/groups/state.ts";
import { reliableProcess } from "../subscriptions/workloads.js";
import { ClassicConsumer, Kip848Consumer, PER_EPOCH } from "./consumers.js";

const MAX_CALM_STEPS = 400;

/** Consumers that come, go and change protocol, and the checks on them. */
export class Kip848Run {
  /** Every consumer that there has been. One that was abandoned still believes that it has its partitions. */
  #all = [];
  #running = [];
  #epochs = new Map();
  /** By partition and consumer: the last claim under which it had the partition. A commit with that may still be under way. */
  #claims = new Map();
  #mode;

  constructor(requests) {
    Object.assign(this, { requests, cluster: requests.cluster, dice: requests.dice, plan: requests.plan });
    this.auditor = reliableProcess(this.cluster);
  }

  storm() {
    return upTo(this.plan.members).map(async (place) => {
      const { cluster, dice, requests } = this;
      const instanceId = dice.chance(0.3) ? `instance ${place}` : null;
      while (cluster.isStormy) {
        const consumer = new (dice.chance(this.plan.classicShare) ? ClassicConsumer : Kip848Consumer)(
          requests,
          instanceId,
        );
        this.#all.push((this.#running[place] = consumer));
        while (cluster.isStormy && !dice.chance(0.06)) {
          await this.#step(consumer);
          await requests.pause(dice.chance(0.02) ? 20 : 1);
        }
        if (cluster.isStormy && dice.chance(0.8)) await consumer.leave();
      }
    });
  }

  /** Once the faults have stopped, the consumers must come to have each partition once. */
  async calm() {
    const isSettled = () =>
      `${this.#running.flatMap(({ held }) => [...held.keys()]).sort()}` === `${upTo(this.plan.partitions)}`;
    let hasSettled = false;
    // Rebalances that a wrong clock sets off may never end.
    for (const { process } of this.cluster.servers) process.crash();
    this.cluster.retireHandlers();
    await Promise.all(
      this.#running.map(async (consumer) => {
        for (let step = 0; step < MAX_CALM_STEPS && !(hasSettled ||= isSettled()); step++) {
          await this.#step(consumer);
          await this.cluster.time.sleep(100);
        }
      }),
    );
    if (!hasSettled) this.cluster.violations.push(["no progress", "the members never have each partition once"]);
  }

  async #step(consumer) {
    await consumer.step();
    await this.check();
    if (this.dice.chance(0.6)) await consumer.commit().then(() => this.check());
  }

  async check() {
    const { violations } = this.cluster;
    const group = await this.#readGroup();
    if (!group) return;
    const { state } = group;
    const mode = isKip848(state) ? "kip848" : state.classic.members.length > 0 ? "classic" : undefined;
    if (mode && this.#mode && mode !== this.#mode)
      this.cluster.count(mode === "kip848" ? "converted" : "converted_back");
    this.#mode = mode;
    for (const partition of upTo(this.plan.partitions)) {
      const mayCommit = ({ claim }) => !commitRefusal(state, claim, [{ name: "t", offsets: [[partition, 0]] }]);
      const readers = this.#all.filter((consumer) => consumer.held.has(partition) && mayCommit(consumer));
      if (readers.length > 1)
        violations.push(["two owners", `partition ${partition}: ${readers.map(({ claim }) => claim.memberId)}`]);
      const claims = this.#claims.get(partition) ?? new Map();
      this.#claims.set(partition, claims);
      for (const consumer of readers) claims.set(consumer, { ...consumer.claim });
      for (const [former, claim] of claims)
        if (readers.length === 1 && former !== readers[0] && mayCommit({ claim }))
          violations.push(["stale commit", `partition ${partition} can still be committed by ${claim.memberId}`]);
      const epoch = Math.floor((state.topics.get("t")?.slots[partition]?.committed?.offset ?? 0) / PER_EPOCH);
      if (epoch < this.#epochs.get(partition))
        violations.push([
          "stale commit",
          `partition ${partition} went from epoch ${this.#epochs.get(partition)} to ${epoch}`,
        ]);
      this.#epochs.set(partition, epoch);
    }
  }

  /** It only reads, so it removes no member that has expired. */
  async #readGroup() {
    const { groups } = this.auditor.directories;
    for await (const { read } of this.group ? [] : groups.list()) this.group = await groups.find("g", read().id);
    await this.group?.journal.catchUp();
    return this.group;
  }
}
