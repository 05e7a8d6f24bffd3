import { createHash } from "node:crypto";
import { upTo } from "../../src/base/collections.ts";
import { unwrap } from "../../src/base/envelope.ts";
import { joinCluster } from "../../src/scheduler/join-cluster.ts";
import { SingleRun } from "../../src/scheduler/single-run.ts";
import { MemoryMetadataStore } from "../../src/storage/adapters/memory-metadata.ts";
import { MemoryObjectStore } from "../../src/storage/adapters/memory-objects.ts";
import { NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { setLevel } from "../support/levels.js";
import { perform } from "./operations.js";
import { Process } from "./process.js";

const CLIENT_TIMEOUT_MS = 900;
/** What a process may say only if something is wrong with the product, since nothing here damages data. */
const ALARMING = /damaged|older than the bucket|Invariant|is not a function|Cannot read properties/;

/** The stores, the servers and the short-lived handlers of one run. */
export class Cluster {
  stores = { objects: new MemoryObjectStore(), metadata: new MemoryMetadataStore() };
  /** The two buckets of the fast intake, which only some plans use. */
  zones = ["a", "b"].map((name) => ({ name, objects: new MemoryObjectStore(), isDown: false }));
  /** Faults strike only while this is set. */
  isStormy = false;
  /** The port that is down, if one is. */
  down;
  /** Time that has passed on every clock without any timer running. */
  leapMs = 0;
  servers = [];
  /** Writes that land only once everything else is over. */
  heldWrites = [];
  /** Set if a process has said that it could not write to the index of due work. */
  hasLostIndexItem = false;
  counts = {};
  violations = [];
  writes = 0;
  skewMs = { low: 0, high: 0 };
  digest = createHash("sha256");
  /** Called with each server as it starts. */
  onServerStarted;
  #idleHandlers = [];
  #pending = new Set();
  #topicIds = new Map();
  #born = 0;

  constructor(time, dice, plan, log) {
    Object.assign(this, { time, dice, plan, log });
    setLevel(this.stores.metadata, plan.upgradeAtMs === undefined ? NEWEST_LEVEL : 1, plan.clusterConfig);
  }

  nowMs() {
    return this.time.nowMs() + this.leapMs;
  }

  newProcess(role, options) {
    return new Process(this, `${role}${this.#born++}`, options);
  }

  /** A server that crashes or stops is soon replaced, under the same name or another. */
  startServers() {
    for (const slot of upTo(this.plan.servers)) this.startServer(slot);
  }

  startServer(slot) {
    const process = this.newProcess("server");
    const joined = joinCluster(process.bucketlog, { name: `${slot}/${this.dice.below(2)}` });
    const stop = async () => {
      await (await joined).leave();
      await process.bucketlog.context.background.drain();
      process.crash();
    };
    const server = { process, joined, stop: () => (server.stopping ??= Promise.race([stop(), process.died.promise])) };
    this.servers[slot] = server;
    this.onServerStarted?.(server);
    void process.died.promise.then(() => {
      if (this.isStormy) this.track(this.time.sleep(this.dice.between(0, 1500)).then(() => this.startServer(slot)));
    });
  }

  send(operation, ...args) {
    const server = this.dice.pick([...this.servers, ...Array(this.plan.handlers)]);
    const useServer = server && !server.process.isDead;
    const process = useServer ? server.process : this.#wakeHandler();
    // The request has arrived only once the process runs.
    const arrived = process.mayStall(1);
    const done = arrived.then(() => perform(process.bucketlog, operation, args));
    const ended = Promise.race([done, process.died.promise]);
    this.track(ended);
    void done.then((answer) => {
      this.trace(process, `${operation} ${describeArguments(args)}`, answer);
      if (answer.error?.code === "internal_error") this.violations.push(["unexpected error", answer.error.detail]);
      if (!useServer) this.#restHandler(process);
    });
    const gaveUp = this.isStormy
      ? Promise.race([process.died.promise, this.time.sleep(CLIENT_TIMEOUT_MS)])
      : process.died.promise;
    return { arrived, done, gaveUp };
  }

  /** As on Lambda, a handler takes one request at a time, and is frozen in between with whatever it left running. */
  #wakeHandler() {
    const [idle] = this.#idleHandlers.splice(this.dice.below(this.#idleHandlers.length), 1);
    if (!idle || idle.process.isDead) return this.newProcess("handler");
    this.count("handler_frozen_between_requests");
    idle.wake();
    return idle.process;
  }

  #restHandler(process) {
    if (this.dice.chance(0.1)) process.crash();
    else this.#idleHandlers.push({ process, wake: process.hold() });
  }

  /** Lets each handler end what it left running, and then retires it. */
  async finishHandlers() {
    for (const { process, wake } of this.#idleHandlers) {
      wake();
      if (!process.isDead) await process.bucketlog.context.background.drain();
    }
    this.retireHandlers();
  }

  retireHandlers() {
    for (const { process } of this.#idleHandlers.splice(0)) process.crash();
  }

  /** One maintenance run by a new process. Undefined if it fails or crashes. With `sweepsAll`, it visits everything. */
  async runMaintenance({ sweepsAll, ...options }) {
    const { cluster: tuning } = this.plan.options;
    const whole = { ...tuning, smallClusterJournals: Infinity, sweepJournals: Infinity, sweepIntervalMs: 0 };
    const process = this.newProcess("round", { ...this.plan.options, cluster: sweepsAll ? whole : tuning });
    const round = new SingleRun(process.bucketlog, options);
    const running = round.run().catch((error) => this.noteWarning(process, `${error}`));
    const report = await Promise.race([
      running.finally(() => process.bucketlog.context.background.drain()),
      process.died.promise,
    ]);
    process.crash();
    for (const failure of round.report.failures) this.noteWarning(process, failure);
    return report;
  }

  strikes(fault, boost = 1) {
    return this.#happens(fault, this.plan.faultRates[fault] * boost);
  }

  disturbs(disturbance, probability) {
    return this.#happens(disturbance, this.plan.disturbances.includes(disturbance) ? probability : 0);
  }

  #happens(name, probability) {
    if (!this.isStormy || !this.dice.chance(probability)) return false;
    this.count(name);
    this.log?.(`${this.time.nowMs() % 1e7} fault ${name}`);
    return true;
  }

  /** Work that must end before the cluster counts as calm. */
  track(work) {
    const tracked = work.finally(() => this.#pending.delete(tracked));
    this.#pending.add(tracked);
  }

  async settle() {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }

  count(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }

  trace(process, what, { value, error }, isWrite = false) {
    if (isWrite) this.writes++;
    const line = `${this.time.nowMs() % 1e7} ${process.name} ${what}`;
    this.digest.update(line);
    this.log?.(`${line} -> ${error ? (error.detail ?? error.message) : summarise(value)}`);
  }

  noteWarning(process, message) {
    this.log?.(`${this.time.nowMs() % 1e7} ${process.name} warns: ${message}`);
    this.hasLostIndexItem ||= message.startsWith("Scheduling maintenance");
    if (/its journal no longer has it/.test(message)) this.violations.push(["transaction never ended", message]);
    if (ALARMING.test(message))
      this.violations.push([/missing/.test(message) ? "reference to a deleted object" : "unexpected error", message]);
  }

  noteSkew(skewMs) {
    this.skewMs = { low: Math.min(this.skewMs.low, skewMs), high: Math.max(this.skewMs.high, skewMs) };
  }

  noteTopic(name, bytes) {
    const { id } = unwrap("topic", bytes, name).header;
    const ids = this.#topicIds.get(name) ?? [];
    if (ids.at(-1) !== id) this.#topicIds.set(name, [...ids, id]);
  }

  /** Gives a function that lists the ids that the name has had from now until it is called. */
  watchTopic(name) {
    const from = Math.max(0, (this.#topicIds.get(name)?.length ?? 0) - 1);
    return () => (this.#topicIds.get(name) ?? []).slice(from);
  }
}

function summarise(value) {
  if (Buffer.isBuffer(value)) return `${value.length} bytes`;
  if (value?.items) return `[${value.items.map(({ name }) => name.replace(/^0+/, ""))}]`;
  return value?.version ? `version ${value.version}` : JSON.stringify(value)?.slice(0, 300);
}

function describeArguments(args) {
  const brief = (name, value) =>
    name === "records" ? value.map(({ id }) => id).join() : name === "cursor" ? value?.slice(-8) : value;
  return JSON.stringify(args, brief);
}
