import { wrap } from "../../src/base/envelope.ts";
import { FIRST_CLUSTER_ITEM } from "../../src/storage/cluster-format.ts";

/** For a store that holds nothing yet. A memory store is changed at once. */
export function setLevel(metadata, level, config) {
  if (level === 1 && !config) return;
  const item = { ...FIRST_CLUSTER_ITEM, level, config: config ?? {} };
  const value = level === 1 ? wrap("defaults", config) : wrap("defaults", item, undefined, 2);
  return metadata.put({ space: "cluster", name: "defaults" }, { version: "first", value }, null);
}
