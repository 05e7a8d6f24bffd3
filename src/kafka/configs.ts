import { NEEDS } from "../auth/required-permissions.ts";
import { orIf } from "../base/errors.ts";
import { type Defaults, isClusterSetting } from "../topics/cluster-defaults.ts";
import { type Config, withDefaults } from "../topics/settings.ts";
import type { Topic } from "../topics/topic.ts";
import { fixedBrokerConfigs } from "./broker-configs.ts";
import type { Call } from "./define-api.ts";
import { KafkaError } from "./errors.ts";

export const RESOURCE = { topic: 2, broker: 4, brokerLogger: 8, clientMetrics: 16, group: 32 };
/** Where a value comes from, by Kafka's numbers. */
const SOURCE = { topic: 1, cluster: 3, fixed: 4, default: 5, group: 8 };

export interface ConfigEntry {
  name: string;
  value: string;
  source: number;
  readOnly?: boolean;
}

/** A topic's or a group's settings, or for any broker the cluster's defaults, since brokers have none that can be set. */
export interface ConfigTarget {
  /** Only the settings that were set explicitly. */
  given: Config;
  entries: ConfigEntry[];
  change(changes: Record<string, string | null>, validateOnly: boolean): Promise<unknown>;
}

export async function configTarget(
  call: Call,
  type: number,
  name: string,
  access: "read" | "admin",
): Promise<ConfigTarget> {
  const { bucketlog, grants, arrivalMs } = call;
  const { topics, catalogue } = bucketlog;
  if (type === RESOURCE.group) return groupTarget(call, name, access);
  if (type === RESOURCE.topic) {
    grants.require(access === "read" ? "any" : access, "topic", name);
    const topic = await topics.require(name);
    return {
      given: topic.config,
      entries: topicConfigs(topic),
      change: (config, validateOnly) =>
        validateOnly ? topics.draft({ name, config }) : topics.change(name, { config }, { arrivalMs }),
    };
  }
  if (type !== RESOURCE.broker)
    throw new KafkaError("INVALID_REQUEST", "Only topics, groups and brokers have settings here.");
  grants.require(access, "cluster");
  const defaults = await catalogue.defaults.read();
  const fixed = Object.entries(await fixedBrokerConfigs(call, defaults.effective))
    .filter(([setting]) => !(setting in defaults.effective))
    .map(([setting, value]) => ({ name: setting, value, source: SOURCE.fixed, readOnly: !isClusterSetting(setting) }));
  return {
    given: defaults.given,
    entries: [...clusterConfigs(defaults), ...fixed].filter(({ source }) => name !== "" || source === SOURCE.cluster),
    change: (config, validateOnly) =>
      validateOnly
        ? Promise.resolve(catalogue.defaults.check(config))
        : catalogue.changeDefaults(config, { arrivalMs }),
  };
}

async function groupTarget(call: Call, name: string, access: "read" | "admin"): Promise<ConfigTarget> {
  const { shareAdmin } = call.groups;
  if (access === "admin") call.grants.require(...NEEDS.configureGroup, name);
  // Damaged settings can still be replaced.
  const none = { given: {}, inherited: {}, effective: {} };
  const reading = shareAdmin.settings(name, call);
  const { given, inherited, effective } = await (access === "admin"
    ? reading.catch(orIf("data_damaged", none))
    : reading);
  return {
    given,
    entries: Object.entries<string>(effective).map(([setting, value]) => ({
      name: setting,
      value,
      source: setting in given ? SOURCE.group : setting in inherited ? SOURCE.cluster : SOURCE.default,
    })),
    change: (changes, validateOnly) => shareAdmin.changeSettings(name, changes, validateOnly, call),
  };
}

export function topicConfigs({ config, defaults }: Topic): ConfigEntry[] {
  // Kafka's tools expect every topic to have `min.insync.replicas`.
  const all = { "min.insync.replicas": "1", ...withDefaults({ ...defaults, ...config }) };
  return Object.entries(all).map(([name, value]) => ({
    name,
    value,
    source: name in config ? SOURCE.topic : name in defaults ? SOURCE.cluster : SOURCE.default,
  }));
}

function clusterConfigs({ effective, given }: Defaults): ConfigEntry[] {
  return Object.entries(effective).map(([name, value]) => ({
    name,
    value,
    source: name in given ? SOURCE.cluster : SOURCE.default,
  }));
}
