// Kafka's settings for one group. As in Kafka, they can be set before the group exists, and they outlive it.
import type { LRUCache } from "lru-cache";
import { invalid, required } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent } from "../base/runtime.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { type Arrival, refuseIfLate } from "../journal/late-requests.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import { type ClusterDefaults, GROUP_DEFAULTS } from "../topics/cluster-defaults.ts";
import { flag, oneOf, type SettingType, wholeNumber } from "../topics/setting-types.ts";
import { changeConfig, type Config, type ConfigChanges } from "../topics/settings.ts";
import { checkGroupName } from "./group-name.ts";

/** Running members take up a change within this time. */
const CACHE_MS = 30 * SECOND_MS;
const MAX_CACHED_GROUPS = 10_000;
const MIN_HEARTBEATS_PER_SESSION = 3;

/** Where a share group begins in a topic that is new to it. */
export type ShareStart = "earliest" | "latest" | { ageMs: number };

const shareStart: SettingType<ShareStart> = {
  expected: "earliest, latest, or by_duration: and an ISO 8601 duration such as PT6H",
  parse(text) {
    if (/^(?:earliest|latest)$/i.test(text)) return text.toLowerCase() as "earliest" | "latest";
    const [, ...parts] =
      /^by_duration:P(?=.)(?:(\d{1,5})D)?(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d{1,9})?)S)?)?$/i.exec(
        text,
      ) ?? [];
    const units = [DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS];
    const ageMs = units.reduce((total, unitMs, index) => total + unitMs * Number(parts[index] ?? 0), 0);
    return parts.length > 0 ? { ageMs: Math.round(ageMs) } : undefined;
  },
};

const SETTINGS = {
  ...GROUP_DEFAULTS,
  "share.auto.offset.reset": { type: shareStart, fallback: "latest" },
  // A queue never delivers a record whose transaction is open or was aborted.
  "share.isolation.level": { type: oneOf("read_committed"), fallback: "read_committed" },
  "share.renew.acknowledge.enable": { type: flag, fallback: "true" },
};

/** Kafka's settings that have nothing to act on here. They are accepted, and shown only where they were given. */
const INERT_SETTINGS = [
  "consumer.assignment.interval.ms",
  "share.assignment.interval.ms",
  "share.partition.max.record.locks",
];

const TYPES = new Map<string, SettingType<unknown>>([
  ...Object.entries(SETTINGS).map(([name, { type }]) => [name, type] as const),
  ...INERT_SETTINGS.map((name) => [name, wholeNumber(0)] as const),
]);

type Values = { [Name in keyof typeof SETTINGS]: NonNullable<ReturnType<(typeof SETTINGS)[Name]["type"]["parse"]>> };

export interface GroupConfig {
  /** Only what was set for this group. */
  given: Config;
  /** What was set for the cluster, under the names of a group's settings. */
  inherited: Config;
  effective: Config;
  values: Values;
}

interface StoredSettings {
  config: Config;
  /** When the request that last changed them arrived. One that arrived earlier is refused. */
  configuredAtMs: number;
}

export class GroupSettings {
  private readonly stored: Documents<StoredSettings>;
  private readonly cached: LRUCache<string, { config: GroupConfig; readAtMs: number }> = recentMap(MAX_CACHED_GROUPS);

  constructor(
    private readonly context: Context,
    private readonly defaults: ClusterDefaults,
  ) {
    this.stored = new Documents(context, "group-settings", jsonCodec("settings"));
  }

  async read(name: string): Promise<GroupConfig> {
    checkGroupName(name);
    const readAtMs = this.context.runtime.nowMs();
    const [stored, defaults] = await Promise.all([this.stored.get(encodeURIComponent(name)), this.defaults.read()]);
    const config = interpret(stored?.value.config ?? {}, defaults.given);
    this.cached.set(name, { config, readAtMs });
    return config;
  }

  /** For requests that a member keeps sending. */
  async recent(name: string): Promise<GroupConfig> {
    const known = this.cached.get(name);
    return known && isRecent(this.context.runtime, known.readAtMs, CACHE_MS) ? known.config : this.read(name);
  }

  /** Damaged settings are replaced. With `validateOnly`, nothing is stored. */
  async change(name: string, changes: ConfigChanges, request: Arrival, validateOnly = false): Promise<GroupConfig> {
    checkGroupName(name);
    await this.context.format.require(KAFKA_GROUPS_LEVEL, "A group's setting");
    const [{ given: defaults }, itemName] = [await this.defaults.read(), encodeURIComponent(name)];
    const changed = (current: StoredSettings | undefined): StoredSettings => {
      const config = changeConfig(current?.config ?? {}, changes, TYPES);
      checkIntervals(interpret(config, defaults));
      refuseIfLate(this.context.runtime, request, current?.configuredAtMs);
      return { config, configuredAtMs: request.arrivalMs };
    };
    if (validateOnly) return interpret(changed((await this.stored.get(itemName))?.value).config, defaults);
    await this.stored.dropIfDamaged(itemName);
    const { config } = await this.stored.update(itemName, changed).finally(() => this.cached.delete(name));
    return interpret(config, defaults);
  }

  /** The groups that have had settings. */
  async names(): Promise<string[]> {
    const names: string[] = [];
    for await (const { name } of this.stored.list()) names.push(decodeURIComponent(name));
    return names;
  }

  /** Passes `noting` one check for each group's settings. The check throws if they are damaged. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.stored.list()) await noting(read);
  }
}

/** What a member of either kind is told. A session that is shortened by itself shortens the interval too. */
export function timingOf({ values }: GroupConfig, kind: "consumer" | "share") {
  const sessionTimeoutMs = values[`${kind}.session.timeout.ms`];
  const longestMs = Math.floor(sessionTimeoutMs / MIN_HEARTBEATS_PER_SESSION);
  return { sessionTimeoutMs, heartbeatIntervalMs: Math.min(values[`${kind}.heartbeat.interval.ms`], longestMs) };
}

function checkIntervals({ given, values }: GroupConfig): void {
  for (const kind of ["consumer", "share"] as const) {
    const [interval, session] = [`${kind}.heartbeat.interval.ms`, `${kind}.session.timeout.ms`] as const;
    if (interval in given && values[interval] >= values[session])
      throw invalid(`config.${interval}`, `it must be less than ${session}, which is ${values[session]}.`);
  }
}

function interpret(given: Config, clusterConfig: Config): GroupConfig {
  const [inherited, effective, values]: [Config, Config, Record<string, unknown>] = [{}, { ...given }, {}];
  for (const [name, { type, fallback }] of Object.entries(SETTINGS)) {
    const forCluster = clusterConfig[`group.${name}`];
    if (forCluster !== undefined) inherited[name] = forCluster;
    const text = (effective[name] ??= forCluster ?? fallback);
    values[name] = required<unknown>(type.parse(text), `a valid value of ${name}`);
  }
  return { given, inherited, effective, values: values as Values };
}
