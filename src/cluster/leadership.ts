import { mapLimited } from "../base/async.ts";
import { hasCode } from "../base/errors.ts";
import { warnOf } from "../base/repeat.ts";
import { isRecent } from "../base/runtime.ts";
import { HOUR_MS, SECOND_MS } from "../base/sizes.ts";
import { type Lane, laneIdsOf, PARALLEL_LANES } from "../lane/lanes.ts";
import type { Topic } from "../topics/topic.ts";
import { assignLanes } from "./lane-assignment.ts";
import type { Lease, LeaseHolder } from "./leases.ts";
import type { ClusterServices } from "./services.ts";

/** With more lanes than this, the catalogue is listed less often, in proportion. */
const LANES_PER_LISTING = 500;
/** The catalogue is listed this often even if it shows no change, since a crash can hide one. */
const RELIST_MS = HOUR_MS;
/** So that a large share does not keep a server from noticing the others. The rest wait for the next time. */
const MAX_CLAIMS_AT_ONCE = 512;
/** Lanes that have not been handed over by then are taken by the other servers themselves. */
const HAND_OVER_MS = 5 * SECOND_MS;
/** A lane that has been read within this many times `pollMs`, as any with work has, is not read to check its leader. */
const RECHECK_POLLS = 3;

/** Keeps one server leading its share of the lanes. */
export class Leadership {
  /** The lanes that are assigned to this server. It leads one only once that lane's state says so. */
  share = new Map<string, Topic>();
  all = new Map<string, Topic>();
  /** The live ones, as last read. */
  servers: Lease[] = [];
  /** When each lane of the share was last seen to be led by this server, longest ago first. */
  private readonly confirmedAtMs = new Map<string, number>();
  private listed: { version: string | null; atMs: number } | undefined;
  private reconcilesUntilListing = 0;
  private reconciledAtMs = -Infinity;

  constructor(
    private readonly services: ClusterServices,
    readonly holder: LeaseHolder,
  ) {}

  /** Reads the leases and the catalogue, and claims the lanes that are assigned to this server. Each server claims its own. */
  async reconcile(): Promise<void> {
    const { context, lanes, clusterTuning } = this.services;
    const { runtime } = context;
    const servers = await this.liveServers();
    const membersChanged = idsOf(servers) !== idsOf(this.servers);
    // After a pause of this process, others may have taken its lanes and gone again.
    if (membersChanged || !isRecent(runtime, this.reconciledAtMs, clusterTuning.leaseMs)) this.confirmedAtMs.clear();
    this.reconciledAtMs = runtime.nowMs();
    const hasListed = await this.listIfChanged(membersChanged);
    if (membersChanged || hasListed) {
      const assignment = assignLanes([...this.all.keys()], servers);
      this.share = new Map([...this.all].filter(([laneId]) => assignment.get(laneId)?.id === this.holder.id));
      for (const laneId of this.confirmedAtMs.keys()) if (!this.share.has(laneId)) this.confirmedAtMs.delete(laneId);
    }
    this.servers = servers;
    await mapLimited(this.lanesToCheck(), PARALLEL_LANES, async (laneId) => {
      const lane = lanes.get(laneId);
      try {
        if (
          !this.confirmedAtMs.has(laneId) ||
          !isRecent(runtime, lane.currentAtMs, RECHECK_POLLS * clusterTuning.pollMs)
        )
          await lane.catchUpForMaintenance();
        if (!(await this.claim(lane))) return void this.confirmedAtMs.delete(laneId);
      } catch (error) {
        warnOf(context, "Leading a lane")(error);
        // A damaged lane goes to the back of those to be read again, so that it cannot crowd out the others.
        if (!hasCode(error, "data_damaged")) return;
      }
      this.confirmedAtMs.delete(laneId);
      this.confirmedAtMs.set(laneId, runtime.nowMs());
    });
    this.reconciledAtMs = runtime.nowMs();
  }

  /** Becomes the leader of a lane that has just been read. False if another process changed its leader first. */
  async claim(lane: Lane): Promise<boolean> {
    const { leader, closed, partitionCount } = lane.state;
    if (leader === this.holder.id || closed || partitionCount === 0) return true;
    const epoch = await passLeadership(lane, this.holder.id);
    if (epoch !== undefined && leader !== null) this.services.context.observer.count("leadership_taken_over");
    return lane.state.leader === this.holder.id;
  }

  /** For when the index of due work names a lane that the last listing did not have. */
  listAgainSoon(): void {
    this.listed = undefined;
  }

  /** Shares out work that needs no leader, such as the maintenance of a group. */
  isMine(id: string, isEligible: (server: Lease) => boolean = () => true): boolean {
    return (assignLanes([id], this.servers.filter(isEligible)).get(id) ?? this.holder).id === this.holder.id;
  }

  /** Gives each lane to the server that would take it anyway, so that it is never without a leader. */
  async handOver(first: ReadonlySet<string>): Promise<void> {
    const { context, leases, lanes } = this.services;
    const { id } = this.holder;
    const laneIds = [...this.all.keys()];
    // Another server may have just handed lanes to this one, which it has yet to notice.
    const expected = assignLanes(laneIds, await this.liveServers());
    await leases.release(id);
    const successors = assignLanes(laneIds, await this.liveServers());
    const mine = laneIds
      .filter((laneId) => expected.get(laneId)?.id === id || this.share.has(laneId))
      .sort((left, right) => Number(first.has(right)) - Number(first.has(left)));
    const startedMs = context.runtime.nowMs();
    await mapLimited(mine, PARALLEL_LANES, async (laneId) => {
      if (!isRecent(context.runtime, startedMs, HAND_OVER_MS)) return;
      const lane = lanes.get(laneId);
      try {
        await lane.catchUp();
        if (lane.state.leader !== id) return;
        await passLeadership(lane, successors.get(laneId)?.id ?? null);
        context.observer.count("leadership_handed_over");
      } catch (error) {
        warnOf(context, "Handing over a lane")(error);
      }
    });
  }

  private async listIfChanged(isUrgent: boolean): Promise<boolean> {
    const { context, catalogue } = this.services;
    if (--this.reconcilesUntilListing >= 0 && !isUrgent) return false;
    const [version, atMs] = [await catalogue.version(), context.runtime.nowMs()];
    const isUnchanged = this.listed?.version === version && isRecent(context.runtime, this.listed.atMs, RELIST_MS);
    if (isUnchanged && (await context.due.isInUse())) return false;
    this.all = await listLanes(this.services, warnOf(context, "Leading a lane"));
    this.listed = { version, atMs };
    this.reconcilesUntilListing = Math.floor(this.all.size / LANES_PER_LISTING);
    return true;
  }

  private lanesToCheck(): string[] {
    const { context, clusterTuning } = this.services;
    const rechecked: string[] = [];
    for (const [laneId, atMs] of this.confirmedAtMs) {
      if (rechecked.length >= clusterTuning.recheckedLanes || isRecent(context.runtime, atMs, clusterTuning.pollMs))
        break;
      rechecked.push(laneId);
    }
    if (this.confirmedAtMs.size === this.share.size) return rechecked;
    const unconfirmed = [...this.share.keys()].filter((laneId) => !this.confirmedAtMs.has(laneId));
    return [...unconfirmed.slice(0, MAX_CLAIMS_AT_ONCE), ...rechecked];
  }

  private async liveServers(): Promise<Lease[]> {
    return (await this.services.leases.live()).filter(({ role }) => role === "server");
  }
}

/** The lanes of every active topic, with that topic. On the way, it finishes abandoned creations and deletions. */
export async function listLanes(
  { catalogue, topics, clusterTuning }: ClusterServices,
  onFailure: (error: unknown) => void,
): Promise<Map<string, Topic>> {
  const lanes = new Map<string, Topic>();
  for await (const { read } of catalogue.list()) {
    try {
      const topic = read();
      if (topic.status === "active") for (const laneId of laneIdsOf(topic)) lanes.set(laneId, topic);
      else await topics.finishIfAbandoned(topic, clusterTuning.renewMs);
    } catch (error) {
      onFailure(error);
    }
  }
  return lanes;
}

/** Names the lane's next leader, or none, and returns the new epoch. Undefined if another process got there first. */
export async function passLeadership(lane: Lane, leader: string | null): Promise<number | undefined> {
  const epoch = lane.state.leaderEpoch;
  return (await lane.append({ kind: "lead", epoch, leader })).kind === "done" ? epoch + 1 : undefined;
}

function idsOf(leases: Lease[]): string {
  return leases.map(({ id }) => id).join();
}
