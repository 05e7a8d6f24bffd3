import { trustedCaller } from "../../../src/auth/required-permissions.ts";
import { groupBy, upTo } from "../../../src/base/collections.ts";
import { BucketlogError, orIf } from "../../../src/base/errors.ts";
import { DAY_MS } from "../../../src/base/sizes.ts";
import { deliveryOf, withDelivery } from "../../../src/records/delivery-headers.ts";
import { ShareGroups } from "../../../src/share/share-groups.ts";
import { ShareSession } from "../../../src/share/share-session.ts";
import { messagesIn } from "../../support/share.js";
import { reliableProcess } from "../subscriptions/workloads.js";

const CLIENT_TIMEOUT_MS = 900;
/** Only this partition is ever reset, so the others show that a reset leaves them alone. */
const RESET_PARTITION = 0;

/** Share consumers of topic t in group g, an operator who resets their offsets, and the checks on them. */
export class ShareRun {
  /** A count of events, since no clock can order them. */
  #now = 0;
  #produced = [];
  /** By value: when each accept of it was sent, and when each that succeeded was fetched and answered. */
  #acceptsSent = new Map();
  #accepted = new Map();
  #resets = [];

  constructor(requests) {
    Object.assign(this, { requests, cluster: requests.cluster, dice: requests.dice, plan: requests.plan });
    this.reliable = reliableProcess(this.cluster);
  }

  async prepare() {
    const request = trustedCaller(this.reliable.context.runtime);
    await this.reliable.groupSettings.change("g", { "share.auto.offset.reset": "earliest" }, request);
    this.topic = await this.reliable.topics.require("t");
  }

  storm() {
    const members = upTo(this.plan.members).flatMap(() => [this.#beat(), this.#consume()]);
    return [...members, this.#produce(), this.plan.resets && this.#reset()];
  }

  async calm() {
    const { cluster, reliable } = this;
    // Even a lock that the fastest clock has timed ends within this.
    cluster.leapMs += 40 * DAY_MS;
    const joining = { memberId: "last", clientId: "c", clientHost: "", epoch: 0, names: ["t"] };
    await new ShareGroups(reliable).heartbeat("g", joining);
    const server = { bucketlog: reliable, session: new ShareSession(reliable, "g"), call: (work) => work() };
    while (await this.#fetchAndSettle(server, upTo(this.plan.partitions), () => "accept"));

    const lastReset = this.#resets.findLast(({ isDone }) => isDone)?.sentAt ?? -1;
    for (const { value, partition } of this.#produced) {
      if (this.#acceptsSent.get(value) > (partition === RESET_PARTITION ? lastReset : -1)) continue;
      cluster.violations.push(["lost message", `${value} in partition ${partition} was not delivered`]);
    }
    const { ready, inFlight, delayed, lost, dead } = (await reliable.queues.describe("g")).counts;
    const left = { ready, inFlight, delayed, lost, dead };
    if (Object.values(left).some(Boolean)) cluster.violations.push(["wrong counts", JSON.stringify(left)]);
  }

  async #produce() {
    const { cluster, dice, plan } = this;
    while (cluster.isStormy) {
      // A long run of plain messages is sent in its stored batches.
      const isRun = dice.chance(0.05);
      const records = upTo(isRun ? 40 : 1 + dice.below(8)).map(() => ({
        key: null,
        value: Buffer.from(`m${this.#now++}`),
        partition: dice.below(isRun ? 1 : plan.partitions),
        headers: isRun
          ? []
          : withDelivery([], { priority: dice.pick([0, 0, 5]), delayMs: dice.pick([undefined, undefined, 1500]) }),
      }));
      // Even this process can be in doubt, when a week passes during its write.
      if (await this.reliable.producer.produce({ topic: "t", records }).catch(orIf("outcome_unknown", undefined)))
        this.#produced.push(...records.map(({ value, partition }) => ({ value: `${value}`, partition })));
      await this.requests.pause(2);
    }
  }

  async #beat() {
    const { cluster, dice, requests } = this;
    const member = { memberId: cluster.time.newId(), epoch: 0 };
    while (cluster.isStormy) {
      const { memberId } = member;
      const epoch = member.epoch > 0 && dice.chance(0.1) ? -1 : member.epoch;
      const names = epoch === 0 ? ["t"] : undefined;
      const { value, error } = await requests.ask(member, "shareHeartbeat", {
        memberId,
        epoch,
        names,
        clientId: "c",
        clientHost: "",
      });
      if (!error?.retriable) member.epoch = Math.max(0, value?.epoch ?? 0);
      await requests.pause(3);
    }
  }

  /** Each connection is to a process of its own, which has its session. */
  async #consume() {
    const { cluster, dice, plan, requests } = this;
    while (cluster.isStormy) {
      const process = cluster.newProcess("server");
      let isConnected = true;
      const call = async (work) => {
        const done = work().catch(
          (error) =>
            void (error instanceof BucketlogError || cluster.violations.push(["unexpected error", error.stack])),
        );
        cluster.track(Promise.race([done, process.died.promise]));
        const lost = Promise.race([process.died.promise, cluster.time.sleep(CLIENT_TIMEOUT_MS)]);
        const result = await Promise.race([done, lost.then(() => undefined)]);
        isConnected &&= result !== undefined;
        return result;
      };
      const server = { bucketlog: process.bucketlog, session: new ShareSession(process.bucketlog, "g"), call };
      const partitions = upTo(plan.partitions).filter(() => dice.chance(0.7));
      while (cluster.isStormy && isConnected && !dice.chance(0.1)) {
        await this.#fetchAndSettle(server, partitions, () =>
          dice.pick(["accept", "accept", "release", "renew", undefined]),
        );
        await requests.pause(2);
      }
      await call(() => server.session.close());
    }
  }

  /** Returns whether it got any message. */
  async #fetchAndSettle({ bucketlog, session, call }, partitions, verdictOf) {
    const { topic, cluster } = this;
    const requester = trustedCaller(bucketlog.context.runtime);
    const fetchedAt = this.#now++;
    const limits = { maxMessages: this.dice.pick([1, 3, 10, 40]), maxBytes: 1 << 20, waitMs: 100 };
    const fetched = await call(() => session.fetch([{ topic, partitions: new Set(partitions) }], limits, requester));
    for (const error of fetched?.failures.values() ?? [])
      if (!(error instanceof BucketlogError)) cluster.violations.push(["unexpected error", error.stack]);
    const messages = await messagesIn(fetched?.delivery?.partitions ?? []);
    this.#checkDelivery(messages, partitions, fetchedAt);
    if (cluster.isStormy) await this.requests.pause();

    const decided = messages.map((message) => ({ ...message, verdict: verdictOf() })).filter(({ verdict }) => verdict);
    const accepts = decided.filter(({ verdict }) => verdict === "accept");
    for (const { record } of accepts) this.#acceptsSent.set(`${record.value}`, this.#now++);
    const acknowledgements = Array.from(
      groupBy(decided, ({ partition }) => partition),
      ([partition, own]) => ({
        partition,
        runs: own.map(({ record: { offset }, verdict }) => ({ firstOffset: offset, lastOffset: offset, verdict })),
      }),
    );
    const acknowledge = async () => {
      const { refused } = session.acknowledge(topic, acknowledgements, requester);
      return (await Promise.all([refused, session.flush()]))[0];
    };
    const refused = decided.length > 0 ? await call(acknowledge) : undefined;
    for (const { record, partition } of refused ? accepts : [])
      if (!refused.has(partition)) this.#accepted.set(`${record.value}`, { fetchedAt, answeredAt: this.#now++ });
    return messages.length > 0;
  }

  #checkDelivery(messages, partitions, fetchedAt) {
    const { violations } = this.cluster;
    if (new Set(messages.map(({ record }) => deliveryOf(record.headers).priority ?? 0)).size > 1)
      violations.push(["wrong delivery", "one fetch has two priorities"]);
    for (const { record, partition } of messages) {
      if (!partitions.includes(partition))
        violations.push(["wrong delivery", `partition ${partition} was not asked for`]);
      const accepted = this.#accepted.get(`${record.value}`);
      const wasReset =
        partition === RESET_PARTITION && this.#resets.some(({ endedAt }) => endedAt > accepted?.fetchedAt);
      if (accepted?.answeredAt < fetchedAt && !wasReset)
        violations.push(["duplicate", `${record.value} came after it was accepted`]);
    }
  }

  async #reset() {
    const { cluster } = this;
    while (cluster.isStormy) {
      await cluster.time.sleep(this.dice.between(0, 2000));
      const reset = { sentAt: this.#now++, endedAt: Infinity };
      this.#resets.push(reset);
      const { done, gaveUp } = cluster.send("resetQueue", "g", [[RESET_PARTITION, 0]]);
      if (!(await Promise.race([done, gaveUp]))?.value) continue;
      Object.assign(reset, { endedAt: this.#now++, isDone: true });
      cluster.count("offsets_reset");
    }
  }
}
