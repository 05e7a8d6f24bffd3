import { test } from "vitest";
import { createBucketlog } from "../../src/bucketlog.ts";
import { MemoryMetadataStore } from "../../src/storage/adapters/memory-metadata.ts";
import { MemoryObjectStore } from "../../src/storage/adapters/memory-objects.ts";
import { NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { StorageError } from "../../src/storage/storage-error.ts";
import { setLevel } from "./levels.js";
import { VirtualTime } from "./virtual-time.js";

export const timeout = () => new StorageError("in_doubt", "The request timed out.");
export const throttled = () => new StorageError("busy", "The request was throttled.");

/** Processes that share a pair of memory stores. Each one's calls at the ports can be counted and interfered with. */
export class World {
  objects = new MemoryObjectStore();
  metadata = new MemoryMetadataStore();
  warnings = [];
  paths = {};

  /** It begins at the newest format level, as a new cluster does, unless another is given. */
  constructor(runtime, latencyMs = () => 0, level = NEWEST_LEVEL) {
    setLevel(this.metadata, level);
    this.runtime = runtime;
    this.latencyMs = latencyMs;
  }

  process(options = {}, runtime = this.runtime) {
    const calls = [];
    const rules = [];
    const watch = (port) =>
      new Proxy(this[port], {
        get:
          (store, method) =>
          async (...args) => {
            const [first] = args;
            const target = first.space ? `${first.space} ${first.name ?? ""}` : String(first);
            const call = `${port}.${method} ${target}`;
            calls.push(call);
            const proceed = async () => {
              const delayMs = this.latencyMs(call);
              if (delayMs > 0) await this.runtime.sleep(delayMs / 2);
              const result = await store[method](...args);
              if (delayMs > 0) await this.runtime.sleep(delayMs / 2);
              return result;
            };
            const rule = rules.find(({ pattern, times }) => times > 0 && pattern.test(call));
            if (!rule) return proceed();
            rule.times--;
            return rule.handle(proceed, ...args);
          },
      });
    const observer = {
      warn: (message) => this.warnings.push(message),
      count: (path) => (this.paths[path] = (this.paths[path] ?? 0) + 1),
    };
    return {
      ...createBucketlog({ objects: watch("objects"), metadata: watch("metadata") }, runtime, observer, options),
      calls,
      count: (pattern) => calls.filter((call) => pattern.test(call)).length,
      /** Hands the next calls that match to `handle`, which may call `proceed` to let them happen. */
      intercept(pattern, handle, times = 1) {
        const rule = { pattern, handle, times };
        rules.push(rule);
        return () => (rule.times = 0);
      },
    };
  }

  /** Every stored byte. */
  everything() {
    const items = [...this.metadata.spaces.values()].flat().map((item) => item.value);
    return Buffer.concat([...this.objects.contents.values(), ...items]);
  }

  /** By default, all but the empty object that marks the table's age. */
  keys(pattern = /^(?!log\/marks\/)/) {
    return [...this.objects.contents.keys()].filter((key) => pattern.test(key)).sort();
  }

  items(spacePattern) {
    return [...this.metadata.spaces].filter(([space]) => spacePattern.test(space)).flatMap(([, items]) => items);
  }
}

/** A test in virtual time. */
export function scenario(name, body, { latencyMs, seed, level } = {}) {
  test(name, () => {
    const time = new VirtualTime(seed);
    return time.run(() => body(new World(time, latencyMs && ((call) => latencyMs(time, call)), level), time));
  });
}

const toBytes = (field) => (typeof field === "string" ? Buffer.from(field) : (field ?? null));

/** A record may be given as its value. */
export function toRecord(record) {
  const { key, value, ...rest } = typeof record === "string" ? { value: record } : record;
  return { headers: [], ...rest, key: toBytes(key), value: toBytes(value) };
}

export function produce(process, topic, records, fields = {}) {
  return process.producer.produce({ topic, records: records.map(toRecord), ...fields });
}

export function fetchPage(process, topic, fields = {}) {
  const defaults = { partition: 0, start: "earliest", maxRecords: 10_000, maxBytes: 1 << 20, minBytes: 1, waitMs: 0 };
  return process.fetcher.fetch({ topic, ...defaults, ...fields });
}

export async function readAll(process, topic, partition = 0) {
  const records = [];
  for (let start = "earliest"; ;) {
    const page = await fetchPage(process, topic, { partition, start });
    records.push(...page.records);
    if ((start = page.nextOffset) >= page.highWatermark) return records;
  }
}

export const valuesOf = (records) => records.map(({ value }) => value?.toString() ?? null);
export const readValues = async (...args) => valuesOf(await readAll(...args));

/** The error that a promise rejects with. */
export function failureOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, and got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}
