import { invalid, required } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { CODEC_NAMES } from "../records/codec.ts";
import {
  anyText,
  cleanupPolicy,
  flag,
  fraction,
  limit,
  oneOf,
  type SettingType,
  subjectList,
  wholeNumber,
} from "./setting-types.ts";

/** Settings as they are stored and shown: Kafka's names, with text values. */
export type Config = Record<string, string>;
/** Null returns a setting to its default. */
export type ConfigChanges = Record<string, string | null>;

const NO_LIMIT = "9223372036854775807";

const SETTINGS = {
  "cleanup.policy": { type: cleanupPolicy, fallback: "delete" },
  "compression.type": { type: oneOf("producer", "uncompressed", ...CODEC_NAMES), fallback: "producer" },
  "delete.retention.ms": { type: wholeNumber(0), fallback: "86400000" },
  "idempotency.window.keys": { type: wholeNumber(1, 100_000), fallback: "10000" },
  "idempotency.window.ms": { type: wholeNumber(1), fallback: "3600000" },
  "index.interval.bytes": { type: wholeNumber(0), fallback: "4096" },
  "max.compaction.lag.ms": { type: wholeNumber(1), fallback: NO_LIMIT },
  "max.message.bytes": { type: wholeNumber(0), fallback: "1048588" },
  "message.timestamp.after.max.ms": { type: wholeNumber(0), fallback: NO_LIMIT },
  "message.timestamp.before.max.ms": { type: wholeNumber(0), fallback: NO_LIMIT },
  "message.timestamp.type": { type: oneOf("CreateTime", "LogAppendTime"), fallback: "CreateTime" },
  "min.cleanable.dirty.ratio": { type: fraction, fallback: "0.5" },
  "min.compaction.lag.ms": { type: wholeNumber(0), fallback: "0" },
  "retention.bytes": { type: limit, fallback: "-1" },
  "retention.ms": { type: limit, fallback: "604800000" },
  "schema.subjects": { type: subjectList, fallback: "" },
  "schema.validation": { type: oneOf("none", "id", "full"), fallback: "none" },
  "segment.bytes": { type: wholeNumber(14, 2 ** 31 - 1), fallback: "134217728" },
  "segment.ms": { type: wholeNumber(1), fallback: "300000" },
  "table.enabled": { type: flag, fallback: "false" },
} as const;

/** Kafka's settings for replicas, local disks and tiering, which have nothing to act on here. */
const INERT_SETTINGS: Record<string, SettingType<unknown>> = {
  "compression.gzip.level": wholeNumber(-1),
  "compression.lz4.level": wholeNumber(1),
  "compression.zstd.level": wholeNumber(-131_072),
  "file.delete.delay.ms": wholeNumber(0),
  "flush.messages": wholeNumber(1),
  "flush.ms": wholeNumber(0),
  "follower.replication.throttled.replicas": anyText,
  "leader.replication.throttled.replicas": anyText,
  "local.retention.bytes": wholeNumber(-2),
  "local.retention.ms": wholeNumber(-2),
  "message.downconversion.enable": flag,
  "message.format.version": anyText,
  "min.insync.replicas": wholeNumber(1),
  preallocate: flag,
  "remote.log.copy.disable": flag,
  "remote.log.delete.on.disable": flag,
  "remote.storage.enable": flag,
  "segment.index.bytes": wholeNumber(4),
  "segment.jitter.ms": wholeNumber(0),
  "unclean.leader.election.enable": flag,
};

export type SettingName = keyof typeof SETTINGS;
export type Settings = { [Name in SettingName]: NonNullable<ReturnType<(typeof SETTINGS)[Name]["type"]["parse"]>> };

export const TOPIC_SETTING_TYPES = new Map<string, SettingType<unknown>>([
  ...Object.entries(SETTINGS).map(([name, { type }]) => [name, type] as const),
  ...Object.entries(INERT_SETTINGS),
]);

/** Refuses unknown names and bad values, naming the setting. */
export function changeConfig(config: Config, changes: ConfigChanges, types = TOPIC_SETTING_TYPES): Config {
  const changed = new Map(Object.entries(config));
  for (const [name, given] of Object.entries(changes)) {
    const type = types.get(name);
    if (!type) {
      const names = [...types.keys()].filter((known) => !isInert(known)).join(", ");
      throw invalid("config", `${quote(name)} is not a setting. The settings are ${names}.`);
    }
    const text = given?.trim();
    if (text === undefined) changed.delete(name);
    else if (type.parse(text) !== undefined) changed.set(name, text);
    else throw invalid(`config.${name}`, `${quote(text)} is not allowed. It must be ${type.expected}.`);
  }
  return Object.fromEntries(changed);
}

export function isInert(name: string): boolean {
  return Object.hasOwn(INERT_SETTINGS, name);
}

/** Every setting that has an effect, and the inert ones that were given. */
export function withDefaults(config: Config): Config {
  return { ...Object.fromEntries(Object.entries(SETTINGS).map(([name, { fallback }]) => [name, fallback])), ...config };
}

export function parseSettings(config: Config): Settings {
  const parsed = Object.entries(SETTINGS).map(([name, { type, fallback }]) => [
    name,
    required(type.parse(config[name] ?? fallback), `a valid value of ${name}`),
  ]);
  return Object.fromEntries(parsed) as Settings;
}
