import { wrap } from "../../src/base/envelope.ts";
import { FIRST_CLUSTER_ITEM } from "../../src/storage/cluster-format.ts";

/** For a memory store that holds nothing yet. */
export function setLevel(metadata, level) {
  if (level === 1) return;
  const value = wrap("defaults", { ...FIRST_CLUSTER_ITEM, level }, undefined, 2);
  void metadata.put({ space: "cluster", name: "defaults" }, { version: "first", value }, null);
}
