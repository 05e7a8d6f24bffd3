import { repeat, warnOf } from "../base/repeat.ts";
import { sleep } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { Leadership } from "../cluster/leadership.ts";
import type { LeaseHolder } from "../cluster/leases.ts";
import type { ClusterServices } from "../cluster/services.ts";
import type { Lane } from "../lane/lanes.ts";
import { ServerScheduler } from "./server-scheduler.ts";

/** How long a stopping server waits for maintenance that is under way. Leaving it half done harms nothing. */
const FINISH_MS = 5 * SECOND_MS;

export interface ClusterMember {
  id: string;
  /** How many lanes are assigned to this server, and those of them that it has in memory because they were lately used. */
  ledLanes(): { count: number; active: Lane[] };
  /** Whether the subscription with this id falls to this server, among those that deliver subscriptions. */
  isMine(id: string): boolean;
  /** Of the servers whose leases were live when this one last read them. */
  serverIds(): string[];
  /** Whether it falls to this server, among those that speak MQTT, to sweep the sessions. */
  sweepsSessions(): boolean;
  /** Stops maintenance, gives up the lease and hands over the lanes. */
  leave(): Promise<void>;
}

/** Makes this process one of the cluster's servers. Each of its loops runs apart, so that slow work never costs the lease. */
export async function joinCluster(
  services: ClusterServices,
  place: Pick<LeaseHolder, "name" | "url" | "kafka" | "dispatches" | "speaksMqtt">,
): Promise<ClusterMember> {
  const { context, leases, clusterTuning } = services;
  const { runtime } = context;
  const holder: LeaseHolder = { id: runtime.newId(), role: "server", ...place, startedAtMs: runtime.nowMs() };
  const stopping = new AbortController();
  const stop = stopping.signal;
  const leadership = new Leadership(services, holder);
  const scheduler = new ServerScheduler(services, leadership, stop);

  // A server that cannot get a lease can still serve, and goes on trying.
  await leases.renew(holder).catch(warnOf(context, "Renewing the lease"));
  const leading = [
    repeat(context, "Renewing the lease", clusterTuning.renewMs, stop, () => leases.renew(holder)),
    scheduler
      .requireStoresToAgree()
      .catch(warnOf(context, "Checking the bucket"))
      .then(() => leadership.reconcile())
      .catch(warnOf(context, "Sharing out lanes"))
      .then(() => repeat(context, "Sharing out lanes", clusterTuning.renewMs / 2, stop, () => leadership.reconcile())),
  ];
  const maintaining = scheduler.runUntilStopped();

  return {
    id: holder.id,
    ledLanes: () => ({
      count: leadership.share.size,
      active: [...leadership.share.keys()].flatMap((laneId) => services.lanes.peek(laneId) ?? []),
    }),
    isMine: (id) => leadership.isMine(id, ({ dispatches }) => dispatches === true),
    serverIds: () => leadership.servers.map(({ id }) => id),
    sweepsSessions: () => leadership.isMine("mqtt-sessions", ({ speaksMqtt }) => speaksMqtt === true),
    async leave() {
      stopping.abort();
      const finished = new AbortController();
      void maintaining.then(() => finished.abort());
      await Promise.all([...leading, sleep(runtime, FINISH_MS, finished.signal)]);
      await leadership
        .handOver(new Set(scheduler.ledLanes.watched.keys()))
        .catch(warnOf(context, "Handing over lanes"));
    },
  };
}
