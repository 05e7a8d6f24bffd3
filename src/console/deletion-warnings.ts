// What a change to a setting would delete, for the user to confirm.
import { mapLimited } from "../base/async.ts";
import { HOUR_MS, MINUTE_MS, sum } from "../base/sizes.ts";
import type { Admin } from "../client/admin.ts";
import type { TopicDescription } from "../client/api-types.ts";
import { counted, duration, size } from "./format.ts";

/** Each takes a request. */
const MAX_PARTITIONS_COUNTED = 100;
const FINAL = "Deleted records cannot be brought back.";
const DELETING = /^(?:log\.)?(?:retention\.|cleanup\.policy)/;

const limitOf = (text: string | undefined): number => (Number(text) >= 0 ? Number(text) : Infinity);

/** For a retention so short that it is more likely a mistake in the unit. */
export function shortRetentionWarning(retentionMs: number | undefined): string | undefined {
  if (retentionMs === undefined || retentionMs < 0 || retentionMs >= HOUR_MS) return undefined;
  return `Each record can be deleted ${duration(retentionMs)} after its time, whether or not it has been read.`;
}

export async function topicWarning(
  admin: Admin,
  topic: string,
  name: string,
  value: string | null,
): Promise<string | undefined> {
  if (!DELETING.test(name)) return undefined;
  const described = await admin.describeTopic(topic, { sizes: true });
  const { config, overridden, partitions } = described;
  if (value === null)
    return overridden.includes(name) ? `The default may keep less than this topic does now. ${FINAL}` : undefined;
  if (name === "cleanup.policy") return policyWarning(config[name], value);
  const limit = limitOf(value);
  if (limit >= limitOf(config[name]) || !config["cleanup.policy"]?.includes("delete")) return undefined;
  if (name === "retention.ms") return (await olderWarning(admin, described, limit)) ?? shortRetentionWarning(limit);
  const overBytes = sum(partitions, ({ sizeBytes = 0 }) => Math.max(0, sizeBytes - limit));
  return overBytes > 0 ? `About ${size(overBytes)} of the oldest records will be deleted. ${FINAL}` : undefined;
}

export function clusterWarning(config: Record<string, string>, name: string, value: string | null): string | undefined {
  if (!DELETING.test(name)) return undefined;
  const scope = "This applies to every topic that has no such setting of its own.";
  if (value === null) return `The built-in default may keep less than the cluster does now. ${scope} ${FINAL}`;
  if (name === "log.cleanup.policy") return policyWarning(config[name], value)?.concat(" ", scope);
  const unitMs = name.endsWith("hours") ? HOUR_MS : name.endsWith("minutes") ? MINUTE_MS : 1;
  const [limit, isSize] = [unitMs * limitOf(value), name.endsWith("bytes")];
  if (limit >= limitOf(config[isSize ? name : "log.retention.ms"] ?? "-1")) return undefined;
  return `Records ${isSize ? `beyond ${size(limit)} in a partition` : `older than ${duration(limit)}`} will be deleted. ${scope} ${FINAL}`;
}

function policyWarning(current = "", wanted: string): string | undefined {
  const adds = (policy: string): boolean => wanted.includes(policy) && !current.includes(policy);
  if (adds("compact")) return `All but the last record of each key will be deleted. ${FINAL}`;
  return adds("delete") ? `Records beyond the retention will be deleted. ${FINAL}` : undefined;
}

async function olderWarning(
  admin: Admin,
  { name, partitions }: TopicDescription,
  retentionMs: number,
): Promise<string | undefined> {
  const filled = partitions.filter(({ earliest, latest }) => latest > earliest);
  const timestamp = Math.max(0, Date.now() - retentionMs);
  const counts = await mapLimited(filled.slice(0, MAX_PARTITIONS_COUNTED), 6, async ({ partition }) => {
    const { earliest, latest, offset } = await admin.offsets(name, partition, { timestamp });
    return (offset ?? latest) - earliest;
  });
  const [count, isPart] = [sum(counts, (one) => one), filled.length > counts.length];
  if (count === 0 && !isPart) return undefined;
  const where = isPart ? ` in the first ${MAX_PARTITIONS_COUNTED} partitions alone` : "";
  return `This deletes what is older than ${duration(retentionMs)}: up to ${counted(count, "record")} now${where}. ${FINAL}`;
}
