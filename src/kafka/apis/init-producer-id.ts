import { newProducerId } from "../../lane/producer-ids.ts";
import { defineApi } from "../define-api.ts";
import { int16, int32, int64OrNone, maybeString, orElse, since } from "../codec/types.ts";
import { attempt, KafkaError, whenUnavailable } from "../errors.ts";
import { forTransactions, withProducers } from "../transactions.ts";

const epochOrNone = orElse(int16, -1);

export const initProducerId = defineApi(
  {
    key: 22,
    name: "InitProducerId",
    versions: [0, 5],
    flexibleFrom: 2,
    request: {
      transactionalId: maybeString,
      timeoutMs: int32,
      producerId: since(3, int64OrNone),
      epoch: since(3, epochOrNone),
    },
    response: { throttleMs: int32, errorCode: int16, producerId: int64OrNone, epoch: epochOrNone },
  },
  ({ transactionalId, timeoutMs, producerId, epoch }, call) =>
    attempt(
      call,
      async () => {
        if (transactionalId !== null) {
          const from = producerId < 0 ? undefined : { id: producerId, epoch };
          const started = await withProducers(call, transactionalId, (producers) =>
            producers.init(transactionalId, timeoutMs, from, call),
          );
          return { producerId: started.id, epoch: started.epoch };
        }
        if (!call.grants.allow("write", "topic")) throw new KafkaError("CLUSTER_AUTHORIZATION_FAILED");
        return { producerId: await newProducerId(call.bucketlog.context.metadata), epoch: 0 };
      },
      { ...forTransactions(call, 4), ...whenUnavailable("COORDINATOR_LOAD_IN_PROGRESS") },
    ),
);
