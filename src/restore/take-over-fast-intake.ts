import { orIf, unlessDamaged } from "../base/errors.ts";
import type { ClusterServices } from "../cluster/services.ts";
import { laneIdsOf } from "../lane/lanes.ts";
import { forgetForeignFastIntake } from "../storage/express/registration.ts";
import { isInFastIntake } from "../storage/fast-intake.ts";

/**
 * Gives the restored cluster its own copies of the flushes that were in the fast intake at the time. Express keeps no
 * versions, so those that the old cluster has since sealed and deleted are gone, and verifying reports them as missing.
 * Without the buckets nothing is changed, and verifying asks for them.
 */
export async function takeOverFastIntake(services: ClusterServices, newBucket: string): Promise<void> {
  const { context, catalogue, lanes } = services;
  const keys = new Set<string>();
  const noteKeysOf = async (laneIds: string[]): Promise<void> => {
    for (const lane of laneIds.map((laneId) => lanes.get(laneId))) {
      // Verifying reports what is damaged.
      await lane.catchUp().catch(orIf("data_damaged", undefined));
      for (const { source } of lane.state.slices)
        if ("key" in source && isInFastIntake(source.key)) keys.add(source.key);
    }
  };
  const noteAll = async (): Promise<void> => {
    for await (const { read } of catalogue.list()) {
      const topic = unlessDamaged(read);
      if (topic?.status === "active") await noteKeysOf(laneIdsOf(topic));
    }
  };
  await noteAll().catch(orIf("data_damaged", undefined));
  if (keys.size === 0) await forgetForeignFastIntake(context, newBucket);
  else await context.fastIntake?.takeOver([...keys]);
}
