import { bool, int16, int32, int64OrNone, orElse, since } from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { attempt } from "../errors.ts";
import { forTransactions, transactorFields, transactorOf, withProducers } from "../transactions.ts";

/** Unlike Kafka, it answers only once every marker is written. So the next request is never told to wait. */
export const endTxn = defineApi(
  {
    key: 26,
    name: "EndTxn",
    versions: [0, 5],
    flexibleFrom: 3,
    request: { ...transactorFields, isCommit: bool },
    response: {
      throttleMs: int32,
      errorCode: int16,
      producerId: since(5, int64OrNone),
      epoch: since(5, orElse(int16, -1)),
    },
  },
  (request, call) =>
    attempt(
      call,
      async () => {
        const { id, epoch } = await withProducers(call, request.transactionalId, (producers) =>
          producers.end(transactorOf(request, call.version >= 5), request.isCommit, call),
        );
        return { producerId: id, epoch };
      },
      forTransactions(call, 2),
    ),
);
