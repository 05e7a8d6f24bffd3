import type { Api } from "../define-api.ts";
import { createAcls, deleteAcls, describeAcls } from "./acls.ts";
import { addOffsetsToTxn, addPartitionsToTxn } from "./add-to-transaction.ts";
import { alterConfigs, incrementalAlterConfigs } from "./alter-configs.ts";
import { apiVersions } from "./api-versions.ts";
import { consumerGroupDescribe, consumerGroupHeartbeat } from "./consumer-group.ts";
import { createPartitions, createTopics } from "./create-topics-and-partitions.ts";
import { deleteRecords, deleteTopics } from "./delete-topics-and-records.ts";
import { describeCluster, listPartitionReassignments } from "./describe-cluster.ts";
import { describeConfigs, listConfigResources } from "./describe-configs.ts";
import { describeLogDirs } from "./describe-log-dirs.ts";
import { describeProducers, describeTransactions, listTransactions } from "./describe-transactions.ts";
import { describeClientQuotas, describeUserScramCredentials } from "./describe-users.ts";
import { endTxn } from "./end-transaction.ts";
import { deleteGroups, describeGroups, listGroups } from "./group-admin.ts";
import { fetch } from "./fetch.ts";
import { findCoordinator } from "./find-coordinator.ts";
import { heartbeat, leaveGroup } from "./heartbeat-and-leave-group.ts";
import { initProducerId } from "./init-producer-id.ts";
import { joinGroup, syncGroup } from "./join-and-sync-group.ts";
import { listOffsets, offsetForLeaderEpoch } from "./list-offsets.ts";
import { metadata } from "./metadata.ts";
import { offsetCommit, offsetDelete, txnOffsetCommit } from "./offset-commit.ts";
import { offsetFetch } from "./offset-fetch.ts";
import { produce } from "./produce.ts";
import { saslAuthenticate, saslHandshake } from "./sasl.ts";
import { shareAcknowledge, shareFetch } from "./share-fetch.ts";
import { shareGroupDescribe, shareGroupHeartbeat } from "./share-group.ts";
import { alterShareGroupOffsets, deleteShareGroupOffsets, describeShareGroupOffsets } from "./share-offsets.ts";

/** ApiVersions is built from this list, so only APIs with a handler are advertised. */
export const APIS: readonly Api[] = [
  alterConfigs,
  incrementalAlterConfigs,
  apiVersions,
  createTopics,
  createPartitions,
  deleteTopics,
  deleteRecords,
  describeCluster,
  listPartitionReassignments,
  describeAcls,
  describeConfigs,
  describeGroups,
  listGroups,
  deleteGroups,
  fetch,
  findCoordinator,
  heartbeat,
  leaveGroup,
  initProducerId,
  joinGroup,
  syncGroup,
  listOffsets,
  offsetForLeaderEpoch,
  metadata,
  offsetCommit,
  offsetDelete,
  offsetFetch,
  produce,
  saslHandshake,
  saslAuthenticate,
  addPartitionsToTxn,
  addOffsetsToTxn,
  txnOffsetCommit,
  endTxn,
  describeProducers,
  describeTransactions,
  listTransactions,
  createAcls,
  deleteAcls,
  describeLogDirs,
  listConfigResources,
  describeClientQuotas,
  describeUserScramCredentials,
  consumerGroupHeartbeat,
  consumerGroupDescribe,
  shareGroupHeartbeat,
  shareGroupDescribe,
  shareFetch,
  shareAcknowledge,
  describeShareGroupOffsets,
  alterShareGroupOffsets,
  deleteShareGroupOffsets,
].sort((left, right) => left.key - right.key);
