import { NEEDS } from "../../auth/required-permissions.ts";
import { distinctBy, upTo } from "../../base/collections.ts";
import { messageOf, required } from "../../base/errors.ts";
import { laneIdOf } from "../../lane/lanes.ts";
import { checkTopicName, type Topic, topicNotFound } from "../../topics/topic.ts";
import { operationsOn } from "../acls/operations.ts";
import type { Broker } from "../brokers.ts";
import {
  array,
  between,
  bool,
  int16,
  int32,
  int32OrNone,
  list,
  maybeString,
  nullable,
  operations,
  orElse,
  since,
  string,
  uuid,
} from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { CHECKING_NAMES, whenUnavailable } from "../errors.ts";
import { epochOf, usesTopicEpochs } from "../leader-epochs.ts";
import { eachItem } from "../per-item-errors.ts";
import { topicOfId } from "../topic-ids.ts";
import { zoneInClientId, zoneOfAddress } from "../zones.ts";

/** A request that names more topics than this is answered from a listing of the catalogue. */
const MAX_TOPICS_READ_SINGLY = 32;
const MAX_SHOWN_REPLICAS = 16;

/**
 * The stores do the replicating, so a partition's replicas are only the servers that clients are sent to: one in each zone,
 * or one in all without zones. Its leader is the one in the client's zone. The leader epoch is the same in every zone, so
 * a client that was first given the wrong zone's leaders accepts the right ones.
 */
export const metadata = defineApi(
  {
    key: 3,
    name: "Metadata",
    versions: [0, 13],
    flexibleFrom: 9,
    request: {
      topics: nullable(list({ id: since(10, uuid), name: maybeString })),
      allowAutoCreation: since(4, orElse(bool, true)),
      includeClusterOperations: between(8, 10, bool),
      includeTopicOperations: since(8, bool),
    },
    response: {
      throttleMs: since(3, int32),
      brokers: list({ nodeId: int32, host: string, port: int32, rack: since(1, maybeString) }),
      clusterId: since(2, maybeString),
      controllerId: since(1, int32),
      topics: list({
        errorCode: int16,
        name: maybeString,
        id: since(10, uuid),
        isInternal: since(1, bool),
        partitions: list({
          errorCode: int16,
          partition: int32,
          leaderId: int32,
          leaderEpoch: since(7, int32OrNone),
          replicas: array(int32),
          inSyncReplicas: array(int32),
          offlineReplicas: since(5, array(int32)),
        }),
        operations: since(8, operations),
      }),
      clusterOperations: between(8, 10, operations),
      errorCode: since(13, int16),
    },
  },
  async ({ topics: asked, allowAutoCreation, includeClusterOperations, includeTopicOperations }, call) => {
    const wantsAll = asked === null || (call.version === 0 && asked.length === 0);
    const needsList = wantsAll || asked.length > MAX_TOPICS_READ_SINGLY;
    const [brokers, clusterId, listing] = await Promise.all([
      call.brokers.current(),
      call.brokers.clusterId(),
      needsList ? listVisible(call) : undefined,
    ]);
    const listed = [...(listing?.values() ?? [])].flatMap((topic) => (topic?.status === "active" ? topic : []));
    const distinct = distinctBy<{ id: string; name: string | null }>(wantsAll ? listed : asked, ({ id, name }) =>
      name ? `name ${name}` : id,
    );
    const zone = zoneInClientId(call.clientId) ?? zoneOfAddress(call.clientHost.slice(1), call.zoneSubnets);
    const replicasOf = call.brokers.replicaFinder(brokers, zone);
    const topics = await eachItem(
      call,
      distinct,
      ({ id, name }) => ({ id, name: call.version < 12 ? (name ?? "") : name }),
      async ({ id, name }) => {
        const isById = id !== uuid.fallback && !name;
        const topic = await (isById ? topicOfId(call, id) : findTopic(call, name ?? "", listing, allowAutoCreation));
        call.bucketlog.topics.index.note(topic);
        const operations = includeTopicOperations ? operationsOn(call.grants, "topic", topic.name) : undefined;
        return { operations, ...(await describe(call, topic, await replicasOf(topic))) };
      },
      // With any other error for one of its topics, a librdkafka consumer never joins its group, and so reads none of them.
      { ...CHECKING_NAMES, ...whenUnavailable("LEADER_NOT_AVAILABLE"), data_damaged: "UNKNOWN_TOPIC_OR_PARTITION" },
    );
    const clusterOperations = includeClusterOperations ? operationsOn(call.grants, "cluster") : undefined;
    return { brokers: brokers.all, clusterId, controllerId: brokers.self.nodeId, topics, clusterOperations };
  },
);

/** The catalogue's topics by name, in any status. One whose item is damaged has no value. */
type Listing = Map<string, Topic | undefined>;

async function listVisible({ bucketlog, grants }: Call): Promise<Listing> {
  const listing: Listing = new Map();
  for await (const { name, read } of bucketlog.catalogue.list()) {
    if (!grants.allow("any", "topic", name)) continue;
    try {
      listing.set(name, read());
    } catch (error) {
      // Some clients fail the whole response for one topic's error, so only requests that name the topic get it.
      bucketlog.context.observer.warn(messageOf(error));
      listing.set(name, undefined);
    }
  }
  return listing;
}

async function findTopic(call: Call, name: string, listing: Listing | undefined, mayCreate: boolean): Promise<Topic> {
  const { topics, producer } = call.bucketlog;
  call.grants.require("any", "topic", name);
  checkTopicName(name);
  const listed = listing?.get(name);
  if (listed?.status === "active") return listed;
  const topic = !listing || listing.has(name) ? await topics.find(name) : undefined;
  if (topic) return topic;
  if (mayCreate && producer.autoCreateTopics && call.grants.allow(...NEEDS.createTopic, name))
    return topics.ensure({ name });
  throw topicNotFound(name);
}

async function describe(call: Call, topic: Topic, byLane: Map<string, Broker[]>) {
  const { context, fetcher } = call.bucketlog;
  const fromLanes = usesTopicEpochs(context) ? undefined : (await fetcher.describe(topic.name)).partitions;
  const asked = Math.max(topic.replicationFactor, Number(topic.config["min.insync.replicas"] ?? 1));
  return {
    name: topic.name,
    id: topic.id,
    partitions: upTo(topic.partitionCount).map((partition) => {
      const servers = required(byLane.get(laneIdOf(topic, partition)), "replicas");
      // Tools count the replicas, and would raise an alarm at fewer than the topic asks for. So the servers are repeated.
      const replicas = upTo(Math.max(servers.length, Math.min(asked, MAX_SHOWN_REPLICAS))).map(
        (index) => required(servers[index % servers.length], "a replica").nodeId,
      );
      const leaderEpoch = fromLanes ? fromLanes[partition]?.leaderEpoch : epochOf(topic);
      return { partition, leaderId: replicas[0], leaderEpoch, replicas, inSyncReplicas: replicas };
    }),
  };
}
