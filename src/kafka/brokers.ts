import { coalesce, lazily } from "../base/async.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { assignLanes } from "../cluster/lane-assignment.ts";
import { listLanes } from "../cluster/leadership.ts";
import type { KafkaAddress, Lease } from "../cluster/leases.ts";
import { laneIdOf, laneIdsOf } from "../lane/lanes.ts";
import { murmur2 } from "../records/murmur2.ts";
import { clusterIdOf } from "../storage/bucket-table-pairing.ts";
import type { Topic } from "../topics/topic.ts";

const CACHE_MS = SECOND_MS;
/** Deleting a topic can move other lanes between servers. Only the cache's expiry picks that up. */
const ASSIGNMENT_CACHE_MS = 30 * SECOND_MS;

export interface Broker extends Pick<KafkaAddress, "host" | "port"> {
  nodeId: number;
  /** Its zone, under Kafka's name for that. */
  rack: string | undefined;
}

/** The live servers that speak Kafka. Any of them can serve any request, so a stale view costs only efficiency. */
export class Brokers {
  private view: BrokerView | undefined;
  private readAtMs = -Infinity;
  private id: string | undefined;
  private assignment: { servers: string; leases: Map<string, Lease>; madeAtMs: number } | undefined;

  private readonly read = coalesce(async () => {
    const readAtMs = this.bucketlog.context.runtime.nowMs();
    const leases = await this.bucketlog.leases.live();
    const byLease = new Map(
      leases.flatMap(({ id, kafka }) =>
        kafka && (!this.isExternal || kafka.external) ? [[id, brokerAt(kafka, this.isExternal)] as const] : [],
      ),
    );
    this.readAtMs = readAtMs;
    return (this.view = new BrokerView(
      brokerAt(this.address, this.isExternal),
      byLease,
      leases.filter(({ role }) => role === "server"),
    ));
  });

  /** Computes which server leads each lane, as every server does for itself. The result depends on all lanes. */
  private readonly assign = coalesce(async () => {
    const [view, madeAtMs] = [await this.current(), this.bucketlog.context.runtime.nowMs()];
    const lanes = await listLanes(this.bucketlog, () => undefined);
    this.assignment = { servers: view.serverIds, leases: assignLanes([...lanes.keys()], view.servers), madeAtMs };
  });

  /** The clients of an external listener are told only of servers that have one, and by its address. */
  constructor(
    private readonly bucketlog: Bucketlog,
    readonly address: KafkaAddress,
    private readonly isExternal = false,
  ) {}

  /** While the table cannot be read, clients are told what was last known. */
  async current(): Promise<BrokerView> {
    if (this.view && isRecent(this.bucketlog.context.runtime, this.readAtMs, CACHE_MS)) return this.view;
    return this.read().catch(() => this.view ?? new BrokerView(brokerAt(this.address, this.isExternal), new Map(), []));
  }

  /**
   * Returns a function, for use within one request, that finds the replicas of each of a topic's lanes, as a client in
   * `zone` is told of them. No lane is read. The catalogue is listed at most once, and only if there are several servers
   * and the assignment may have changed.
   */
  replicaFinder(view: BrokerView, zone: string | undefined): (topic: Topic) => Promise<Map<string, Broker[]>> {
    const reassign = lazily(() => this.assign().catch(() => undefined));
    const isShared = view.servers.length > 1;
    const leaseOf = (laneId: string) => (isShared ? this.assignment?.leases.get(laneId) : view.servers[0]);
    return async (topic) => {
      const { assignment } = this;
      const isCurrent =
        assignment?.servers === view.serverIds &&
        assignment.leases.has(laneIdOf(topic, 0)) &&
        isRecent(this.bucketlog.context.runtime, assignment.madeAtMs, ASSIGNMENT_CACHE_MS);
      if (isShared && !isCurrent) await reassign();
      return new Map(laneIdsOf(topic).map((laneId) => [laneId, view.replicasOf(laneId, leaseOf(laneId)?.id, zone)]));
    };
  }

  /** In Kafka's format for cluster ids: 16 bytes as base64url. */
  async clusterId(): Promise<string> {
    return (this.id ??= Buffer.from(await clusterIdOf(this.bucketlog.context), "hex").toString("base64url"));
  }
}

export class BrokerView {
  /** In order of id. */
  readonly all: Broker[];
  readonly serverIds: string;
  private readonly byZone = new Map<string, Broker[]>();

  constructor(
    readonly self: Broker,
    private readonly byLease: ReadonlyMap<string, Broker>,
    /** Every server that can lead lanes, whether or not it serves Kafka clients. */
    readonly servers: readonly Lease[],
  ) {
    this.serverIds = servers.map(({ id }) => id).join();
    const byId = new Map([...byLease.values(), self].map((broker) => [broker.nodeId, broker]));
    this.all = [...byId.values()].sort((left, right) => left.nodeId - right.nodeId);
    for (const broker of this.all)
      if (broker.rack !== undefined) this.byZone.set(broker.rack, [...(this.byZone.get(broker.rack) ?? []), broker]);
  }

  hasZone(zone: string): boolean {
    return this.byZone.has(zone);
  }

  /**
   * The lane's leader if that is a live broker, or else a substitute, and one broker in each other zone. Every server picks
   * the same ones, so a lane has one writer in each zone. The first is the one that a client in `zone` should use.
   */
  replicasOf(laneId: string, leaseId: string | undefined, zone: string | undefined): Broker[] {
    const leader = this.byLease.get(leaseId ?? "") ?? this.chosenFor(laneId);
    const replicas = [leader];
    for (const [rack, brokers] of this.byZone) {
      if (rack === leader.rack) continue;
      if (rack === zone) replicas.unshift(this.chosenFor(laneId, brokers));
      else replicas.push(this.chosenFor(laneId, brokers));
    }
    return replicas;
  }

  /** Picks a broker by rendezvous hashing, so that few choices change when a broker joins or leaves. */
  chosenFor(name: string, among = this.all): Broker {
    const rank = ({ nodeId }: Broker): number => murmur2(Buffer.from(`${nodeId} ${name}`));
    return among.reduce((best, broker) => (rank(broker) > rank(best) ? broker : best));
  }
}

/** The node id is a hash of the first address, so a server that restarts there is the same broker, on both listeners. */
function brokerAt({ host, port, zone, external }: KafkaAddress, isExternal: boolean): Broker {
  // Java's consumer counts coordinator ids down from the largest int32, so the upper half of the range is unused.
  return {
    nodeId: murmur2(Buffer.from(`${host}:${port}`)) & 0x3fffffff,
    host,
    port,
    rack: zone,
    ...(isExternal && external),
  };
}
