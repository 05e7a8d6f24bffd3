import { operationsOn } from "../acls/operations.ts";
import { defineApi } from "../define-api.ts";
import {
  array,
  bool,
  int8,
  int16,
  int32,
  list,
  maybeString,
  nullable,
  operations,
  orElse,
  since,
  string,
} from "../codec/types.ts";
import { ERROR } from "../errors.ts";

const [BROKERS, CONTROLLERS] = [1, 2];

export const describeCluster = defineApi(
  {
    key: 60,
    name: "DescribeCluster",
    versions: [0, 2],
    flexibleFrom: 0,
    request: { includeOperations: bool, endpointType: since(1, orElse(int8, BROKERS)), includeFenced: since(2, bool) },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      endpointType: since(1, orElse(int8, BROKERS)),
      clusterId: string,
      controllerId: int32,
      brokers: list({ nodeId: int32, host: string, port: int32, rack: maybeString, isFenced: since(2, bool) }),
      operations,
    },
  },
  async ({ endpointType, includeOperations }, { brokers, grants }) => {
    const errorCode = endpointType === CONTROLLERS ? ERROR.MISMATCHED_ENDPOINT_TYPE : ERROR.UNSUPPORTED_ENDPOINT_TYPE;
    if (endpointType !== BROKERS) return { errorCode, errorMessage: "Bucketlog has only brokers.", controllerId: -1 };
    const operations = includeOperations ? operationsOn(grants, "cluster") : undefined;
    const { all, self } = await brokers.current();
    return { clusterId: await brokers.clusterId(), controllerId: self.nodeId, brokers: all, operations };
  },
);

/** There are never any reassignments, but Kafka's tools ask for them when they describe a topic. */
export const listPartitionReassignments = defineApi(
  {
    key: 46,
    name: "ListPartitionReassignments",
    versions: [0, 0],
    flexibleFrom: 0,
    request: { timeoutMs: int32, topics: nullable(list({ name: string, partitions: array(int32) })) },
    response: { throttleMs: int32, errorCode: int16, errorMessage: maybeString, topics: list({}) },
  },
  () => ({}),
);
