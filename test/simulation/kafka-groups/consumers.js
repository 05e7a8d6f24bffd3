// Consumers of topic t in group g, which behave as Kafka's clients do. Each offset that one commits is the epoch at which
// it got the partition, times `PER_EPOCH`, and a count. So the epoch of a partition's committed offset must never fall.
import { upTo } from "../../../src/base/collections.ts";
import { encodeAssignment, encodeSubscription } from "../../../src/groups/classic/consumer-protocol.ts";
import { partitionsIn } from "../../history/classic-workloads.js";

export const PER_EPOCH = 10_000;
const OUT = ["unknown_member", "fenced_epoch", "fenced_instance", "illegal_generation", "group_not_found"];

class Consumer {
  /** The partitions that it is reading, each with the epoch at which it got it. */
  held = new Map();
  #commits = 0;

  constructor(requests, instanceId) {
    Object.assign(this, { requests, dice: requests.dice, plan: requests.plan });
    this.claim = { memberId: "", instanceId, generation: -1 };
  }

  ask(operation, fields) {
    return this.requests.ask(this, operation, fields);
  }

  async commit() {
    const partition = this.dice.pick([...this.held.keys()]);
    if (partition === undefined) return;
    const offset = this.held.get(partition) * PER_EPOCH + ++this.#commits;
    await this.requests.ask(this, "offsetCommit", { claim: this.claim, topic: "t", partition, offset }, ({ error }) => {
      if (["stale_epoch", ...OUT].includes(error?.code)) this.requests.cluster.count("commit_fenced");
    });
  }
}

export class Kip848Consumer extends Consumer {
  /** What it was last told to have, and what it last said that it has. After an error it says everything again. */
  #assigned = [];
  #said;
  #topicId;

  constructor(requests, instanceId) {
    super(requests, instanceId);
    this.claim = { memberId: requests.cluster.time.newId(), instanceId, generation: 0 };
  }

  async step() {
    // Giving a partition up takes a while, and it commits meanwhile.
    const toRevoke = [...this.held.keys()].filter((partition) => !this.#assigned.includes(partition));
    for (const partition of this.dice.chance(0.6) ? toRevoke : []) {
      this.held.delete(partition);
      this.requests.cluster.count("partition_revoked");
    }
    const partitions = [...this.held.keys()];
    const { rebalanceTimeoutMs, assignor } = this.plan;
    const profile = this.#said === undefined ? { rebalanceTimeoutMs, assignor, names: ["t"] } : {};
    const owned = partitions.length > 0 ? [{ topicId: this.#topicId, partitions }] : [];
    const { value, error } = await this.#beat(
      this.claim.generation,
      profile,
      this.#said === `${partitions}` ? undefined : owned,
    );
    this.#said = value && `${partitions}`;
    if (OUT.includes(error?.code)) {
      [this.claim, this.#assigned] = [{ ...this.claim, generation: 0 }, []];
      this.held.clear();
    }
    if (!value) return;
    this.claim = { ...this.claim, generation: value.epoch };
    if (!value.assignment) return;
    this.#topicId = value.assignment[0]?.topicId ?? this.#topicId;
    this.#assigned = value.assignment[0]?.partitions ?? [];
    for (const partition of this.#assigned) if (!this.held.has(partition)) this.held.set(partition, value.epoch);
  }

  async leave() {
    this.held.clear();
    const isStatic = this.claim.instanceId !== null;
    const { value } = await this.#beat(isStatic ? -2 : -1, {});
    if (value && isStatic) this.requests.cluster.count("static_member_stopped");
    // A client that goes on after leaving joins afresh, whether or not it had an answer.
    [this.claim, this.#assigned, this.#said] = [{ ...this.claim, generation: 0 }, [], undefined];
  }

  #beat(epoch, profile, owned) {
    const { memberId, instanceId } = this.claim;
    return this.ask("kip848Heartbeat", {
      memberId,
      instanceId,
      epoch,
      owned,
      profile: { clientId: "c", clientHost: "", ...profile },
    });
  }
}

/** It rebalances eagerly: it gives everything up before it joins. */
export class ClassicConsumer extends Consumer {
  #mustJoin = true;

  async step() {
    const { error } = this.#mustJoin ? await this.#join() : await this.ask("groupHeartbeat", { claim: this.claim });
    if (error?.code === "rebalancing") {
      await this.commit();
      this.#mustJoin = true;
    }
    if (!OUT.includes(error?.code)) return;
    this.held.clear();
    this.#mustJoin = true;
    if (error.code !== "illegal_generation") this.claim = { ...this.claim, memberId: "" };
  }

  async leave() {
    this.held.clear();
    this.#mustJoin = true;
    if (this.claim.memberId !== "") await this.ask("leaveGroup", { claim: this.claim });
  }

  async #join() {
    this.held.clear();
    const { sessionMs: sessionTimeoutMs, rebalanceTimeoutMs, partitions } = this.plan;
    const { memberId: id, instanceId } = this.claim;
    const protocols = [["range", encodeSubscription(["t"]).toString("base64")]];
    const member = {
      id,
      instanceId: instanceId ?? undefined,
      clientId: "c",
      clientHost: "",
      protocols,
      sessionTimeoutMs,
      rebalanceTimeoutMs,
    };
    const joined = await this.ask("joinGroup", { member });
    if (!joined.value) return joined;
    const { memberId, generation, memberIds } = joined.value;
    this.claim = { memberId, instanceId, generation };
    const assignments = memberIds.map((one, place) => {
      const own = upTo(partitions).filter((partition) => (partition + generation) % memberIds.length === place);
      return { memberId: one, assignment: encodeAssignment(own.map((partition) => ({ topic: "t", partition }))) };
    });
    const synced = await this.ask("syncGroup", { claim: this.claim, assignments });
    if (!synced.value) return synced;
    for (const partition of partitionsIn(synced.value)) this.held.set(partition, generation);
    this.#mustJoin = false;
    return synced;
  }
}
