import { required } from "../base/errors.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { type Arrival, refuseIfLate } from "../journal/late-requests.ts";
import type { ClusterItem } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import { limit, type SettingType, wholeNumber } from "./setting-types.ts";
import {
  changeConfig,
  type Config,
  type ConfigChanges,
  type SettingName,
  TOPIC_SETTING_TYPES,
  withDefaults,
} from "./settings.ts";
import { MAX_PARTITIONS } from "./topic.ts";

/** Kafka's broker settings that are the defaults of topic settings. */
const TOPIC_SETTING_BY_NAME: Record<string, SettingName> = {
  "log.cleaner.delete.retention.ms": "delete.retention.ms",
  "log.cleaner.min.compaction.lag.ms": "min.compaction.lag.ms",
  "log.cleanup.policy": "cleanup.policy",
  "log.index.interval.bytes": "index.interval.bytes",
  "log.retention.bytes": "retention.bytes",
  "log.retention.ms": "retention.ms",
  "log.roll.ms": "segment.ms",
  "log.segment.bytes": "segment.bytes",
  "message.max.bytes": "max.message.bytes",
};

/** Coarser ways to say `log.retention.ms`, finest first. */
const RETENTION_UNITS = { "log.retention.minutes": MINUTE_MS, "log.retention.hours": HOUR_MS };

const sessionTimeout = wholeNumber(SECOND_MS, HOUR_MS);
const heartbeatInterval = wholeNumber(50, 5 * MINUTE_MS);

/** The settings of a Kafka group that have a default for the cluster, whose name is the same after `group.`. */
export const GROUP_DEFAULTS = {
  "consumer.heartbeat.interval.ms": { type: heartbeatInterval, fallback: "5000" },
  "consumer.session.timeout.ms": { type: sessionTimeout, fallback: "45000" },
  "share.delivery.count.limit": { type: wholeNumber(1, 1000), fallback: "5" },
  "share.heartbeat.interval.ms": { type: heartbeatInterval, fallback: "5000" },
  "share.record.lock.duration.ms": { type: wholeNumber(100, 12 * HOUR_MS), fallback: "30000" },
  "share.session.timeout.ms": { type: sessionTimeout, fallback: "45000" },
};

const OWN_DEFAULTS = {
  ...Object.fromEntries(Object.entries(GROUP_DEFAULTS).map(([name, { fallback }]) => [`group.${name}`, fallback])),
  "group.initial.rebalance.delay.ms": "3000",
  "log.retention.check.interval.ms": "300000",
  "num.partitions": "1",
  "transaction.max.timeout.ms": "900000",
};

const TYPES = new Map<string, SettingType<unknown>>([
  ...Object.entries(TOPIC_SETTING_BY_NAME).map(
    ([name, setting]) => [name, required(TOPIC_SETTING_TYPES.get(setting), setting)] as const,
  ),
  ...Object.keys(RETENTION_UNITS).map((name) => [name, limit] as const),
  ...Object.entries(GROUP_DEFAULTS).map(([name, { type }]) => [`group.${name}`, type] as const),
  ["group.initial.rebalance.delay.ms", wholeNumber(0, 5 * MINUTE_MS)],
  ["log.retention.check.interval.ms", wholeNumber(1)],
  ["num.partitions", wholeNumber(1, MAX_PARTITIONS)],
  ["transaction.max.timeout.ms", wholeNumber(1, DAY_MS)],
]);

export function isClusterSetting(name: string): boolean {
  return TYPES.has(name);
}

export interface Defaults {
  /** Only what was given. */
  given: Config;
  /** Every setting, as it takes effect. */
  effective: Config;
  /** What was given, under the names of topic settings. */
  forTopics: Config;
  partitionCount: number;
  checkIntervalMs: number;
  maxTransactionMs: number;
}

/** Settings for the whole cluster. They are kept in the table so that every process agrees on them. */
export class ClusterDefaults {
  constructor(private readonly context: Context) {}

  async read(): Promise<Defaults> {
    return interpret(await this.context.format.read());
  }

  /** Throws as `change` would. */
  check(changes: ConfigChanges): Config {
    return changeConfig({}, changes, TYPES);
  }

  async change(changes: ConfigChanges, request: Arrival): Promise<Defaults> {
    const stored = await this.context.format.update((current) => {
      const config = changeConfig(current.config, changes, TYPES);
      refuseIfLate(this.context.runtime, request, current.configuredAtMs);
      // At level 1 the item has room for the settings alone.
      const next = { ...current, config, ...(current.level > 1 && { configuredAtMs: request.arrivalMs }) };
      return JSON.stringify(next) === JSON.stringify(current) ? current : next;
    });
    return interpret(stored);
  }
}

function interpret({ config: given }: ClusterItem): Defaults {
  const forTopics: Config = {};
  for (const [name, setting] of Object.entries(TOPIC_SETTING_BY_NAME)) {
    if (given[name] !== undefined) forTopics[setting] = given[name];
  }
  for (const [name, unitMs] of Object.entries(RETENTION_UNITS)) {
    if (given[name] === undefined) continue;
    forTopics["retention.ms"] ??=
      given[name] === "-1" ? "-1" : String(Math.min(Number(given[name]) * unitMs, Number.MAX_SAFE_INTEGER));
  }
  const topicConfig = withDefaults(forTopics);
  const inherited = Object.entries(TOPIC_SETTING_BY_NAME).map(
    ([name, setting]) => [name, topicConfig[setting]] as const,
  );
  const effective: Config = { ...(Object.fromEntries(inherited) as Config), ...OWN_DEFAULTS, ...given };
  const partitionCount = Number(effective["num.partitions"]);
  const checkIntervalMs = Number(effective["log.retention.check.interval.ms"]);
  const maxTransactionMs = Number(effective["transaction.max.timeout.ms"]);
  return { given, effective, forTopics, partitionCount, checkIntervalMs, maxTransactionMs };
}
