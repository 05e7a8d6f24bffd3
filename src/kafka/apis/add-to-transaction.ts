import { NEEDS } from "../../auth/required-permissions.ts";
import { array, between, bool, int16, int32, list, type Read, since, string } from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { groupNameOf } from "../empty-group-id.ts";
import { attempt, ERROR } from "../errors.ts";
import { eachPartition, partitionErrors } from "../per-item-errors.ts";
import { forTransactions, transactorFields, transactorOf, withProducers } from "../transactions.ts";

const topicPartitions = list({ name: string, partitions: array(int32) });

type Addition = Read<typeof transactorFields> & { topics: typeof topicPartitions.fallback; verifyOnly?: boolean };

/** Versions 4 and 5 are meant for Kafka's brokers, so as there they need the cluster's administrator. */
export const addPartitionsToTxn = defineApi(
  {
    key: 24,
    name: "AddPartitionsToTxn",
    versions: [0, 5],
    flexibleFrom: 3,
    request: {
      transactions: since(4, list({ ...transactorFields, verifyOnly: bool, topics: topicPartitions })),
      transactionalId: between(0, 3, transactorFields.transactionalId),
      producerId: between(0, 3, transactorFields.producerId),
      epoch: between(0, 3, transactorFields.epoch),
      topics: between(0, 3, topicPartitions),
    },
    response: {
      throttleMs: int32,
      errorCode: since(4, int16),
      transactions: since(4, list({ transactionalId: string, topics: partitionErrors })),
      topics: between(0, 3, partitionErrors),
    },
  },
  async (request, call) => {
    if (call.version < 4) return { topics: await addPartitions(request, call) };
    if (!call.grants.allow("admin", "cluster")) return { errorCode: ERROR.CLUSTER_AUTHORIZATION_FAILED };
    const transactions = [];
    for (const one of request.transactions)
      transactions.push({ transactionalId: one.transactionalId, topics: await addPartitions(one, call) });
    return { transactions };
  },
);

async function addPartitions(request: Addition, call: Call) {
  const { transactionalId, verifyOnly } = request;
  const by = transactorOf(request);
  const checked = await eachPartition(
    call,
    request.topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map((partition) => ({ partition })),
    })),
    async (name, { partition }) => {
      call.grants.require(...NEEDS.useTransactionalId, transactionalId);
      call.grants.require(...NEEDS.writeTopic, name);
      const { topics } = call.bucketlog;
      const topic = await topics.using(name, partition, (found) => Promise.resolve(found));
      if (verifyOnly)
        await withProducers(call, transactionalId, (producers) => producers.verifyAdded(by, topic, partition, call));
      return { topic };
    },
    { ...forTransactions(call, 2), invalid_state: "TRANSACTION_ABORTABLE" },
  );
  if (verifyOnly) return checked;
  const all = checked.flatMap(({ partitions }) => partitions);
  const added = all.flatMap(({ topic, partition }) => (topic ? { topic, partitions: [partition] } : []));
  const add = () => withProducers(call, transactionalId, (producers) => producers.addPartitions(by, added, call));
  // As in Kafka, all are added or none is.
  const outcome =
    added.length < all.length
      ? { errorCode: ERROR.OPERATION_NOT_ATTEMPTED }
      : await attempt(call, () => add().then(() => undefined), forTransactions(call, 2));
  return checked.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map((one) => ({ ...outcome, ...one })),
  }));
}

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
