import { NEEDS } from "../../auth/required-permissions.ts";
import { array, int16, int32, list, string } from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { groupNameOf } from "../empty-group-id.ts";
import { attempt, ERROR, FOR_GROUPS } from "../errors.ts";
import { badNameAsUnknown, eachPartition, partitionErrors } from "../per-item-errors.ts";
import { forTransactions, transactorFields, transactorOf, withProducers } from "../transactions.ts";

/** Later versions are sent only by Kafka's brokers to each other. */
export const addPartitionsToTxn = defineApi(
  {
    key: 24,
    name: "AddPartitionsToTxn",
    versions: [0, 3],
    flexibleFrom: 3,
    request: { ...transactorFields, topics: list({ name: string, partitions: array(int32) }) },
    response: { throttleMs: int32, topics: partitionErrors },
  },
  async (request, call) => {
    const { transactionalId } = request;
    const checked = await eachPartition(
      call,
      request.topics.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map((partition) => ({ partition })),
      })),
      (name, { partition }) => {
        call.grants.require(...NEEDS.useTransactionalId, transactionalId);
        call.grants.require(...NEEDS.writeTopic, name);
        return call.bucketlog.topics
          .using(name, partition, (topic) => Promise.resolve({ topic }))
          .catch(badNameAsUnknown);
      },
      FOR_GROUPS,
    );
    const all = checked.flatMap(({ partitions }) => partitions);
    const added = all.flatMap(({ topic, partition }) => (topic ? { topic, partitions: [partition] } : []));
    const add = () =>
      withProducers(call, transactionalId, (producers) => producers.addPartitions(transactorOf(request), added, call));
    // As in Kafka, all are added or none is.
    const outcome =
      added.length < all.length
        ? { errorCode: ERROR.OPERATION_NOT_ATTEMPTED }
        : await attempt(call, () => add().then(() => undefined), forTransactions(call, 2));
    return {
      topics: checked.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map((one) => ({ ...outcome, ...one })),
      })),
    };
  },
);

export const addOffsetsToTxn = defineApi(
  {
    key: 25,
    name: "AddOffsetsToTxn",
    versions: [0, 4],
    flexibleFrom: 3,
    request: { ...transactorFields, group: string },
    response: { throttleMs: int32, errorCode: int16 },
  },
  (request, call) =>
    attempt(
      call,
      async () => {
        await withProducers(call, request.transactionalId, (producers) =>
          producers.addGroup(transactorOf(request), groupNameOf(request.group), call),
        );
        return {};
      },
      forTransactions(call, 2),
    ),
);
