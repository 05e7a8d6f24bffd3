// Kafka's broker settings that tools look for, and that cannot be set here. Each value says what this server does.
import { HOUR_MS } from "../base/sizes.ts";
import { CLASSIC_SESSION_TIMEOUT_MS } from "../groups/classic/commands.ts";
import { MAX_COMMIT_METADATA_LENGTH, MAX_MEMBERS } from "../groups/commands.ts";
import { ASSIGNORS } from "../groups/kip848/commands.ts";
import { type Config, withDefaults } from "../topics/settings.ts";
import type { Call } from "./define-api.ts";
import { MAX_FETCH_BYTES } from "./limits.ts";

/** Stands for the bucket or the data folder, whose name clients have no need to know. */
export const LOG_DIRECTORY = "/bucketlog";
const LARGEST_INT = 2 ** 31 - 1;

/** `defaults` are the cluster's own settings, from which some of these follow. */
export async function fixedBrokerConfigs(
  { bucketlog, brokers, listener, login }: Call,
  defaults: Config,
): Promise<Config> {
  const { self } = await brokers.current();
  const forTopics = withDefaults({});
  const retentionMs = Number(defaults["log.retention.ms"]);
  const protocol = `${(await login.isRequired()) ? "SASL_" : ""}${listener.usesTls ? "SSL" : "PLAINTEXT"}`;
  const address = `${protocol}://${self.host.includes(":") ? `[${self.host}]` : self.host}:${self.port}`;
  const values = {
    "advertised.listeners": address,
    "auto.create.topics.enable": bucketlog.producer.autoCreateTopics,
    "broker.id": self.nodeId,
    "broker.rack": self.rack,
    "compression.type": forTopics["compression.type"],
    "connections.max.idle.ms": listener.idleMs,
    "default.replication.factor": 1,
    "delete.topic.enable": true,
    "fetch.max.bytes": MAX_FETCH_BYTES,
    "group.consumer.assignors": ASSIGNORS.join(),
    "group.consumer.max.size": MAX_MEMBERS,
    "group.consumer.migration.policy": "bidirectional",
    "group.coordinator.rebalance.protocols": "classic,consumer,share",
    "group.max.session.timeout.ms": CLASSIC_SESSION_TIMEOUT_MS.max,
    "group.max.size": MAX_MEMBERS,
    "group.min.session.timeout.ms": CLASSIC_SESSION_TIMEOUT_MS.min,
    "group.share.max.size": MAX_MEMBERS,
    listeners: address,
    "log.cleaner.enable": true,
    "log.cleaner.max.compaction.lag.ms": forTopics["max.compaction.lag.ms"],
    "log.cleaner.min.cleanable.ratio": forTopics["min.cleanable.dirty.ratio"],
    "log.dirs": LOG_DIRECTORY,
    "log.message.timestamp.after.max.ms": forTopics["message.timestamp.after.max.ms"],
    "log.message.timestamp.before.max.ms": forTopics["message.timestamp.before.max.ms"],
    "log.message.timestamp.type": forTopics["message.timestamp.type"],
    "log.retention.hours": retentionMs < 0 ? -1 : Math.min(LARGEST_INT, Math.ceil(retentionMs / HOUR_MS)),
    "max.connections": listener.maxConnections,
    "min.insync.replicas": 1,
    "node.id": self.nodeId,
    "offset.metadata.max.bytes": MAX_COMMIT_METADATA_LENGTH,
    "offsets.retention.minutes": LARGEST_INT,
    "offsets.topic.replication.factor": 1,
    "process.roles": "broker",
    "sasl.enabled.mechanisms": login.mechanisms.join(),
    "socket.request.max.bytes": listener.maxFrameBytes,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.replication.factor": 1,
    "unclean.leader.election.enable": false,
  };
  const known = Object.entries(values).filter(([, value]) => value !== undefined);
  return Object.fromEntries(known.map(([name, value]) => [name, String(value)]));
}
