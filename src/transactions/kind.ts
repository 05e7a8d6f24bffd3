import { isOlderThan } from "../base/runtime.ts";
import type { NamedKind } from "../journal/directory.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { summarise } from "./describe.ts";
import { transactionMachine } from "./machine.ts";
import { checkTransactionalId, isPooledId } from "./names.ts";
import { TransactionalId, transactionalIdNotFound, type TransactionServices } from "./transactional-id.ts";

/** Transactional ids, as a kind of journal. Maintenance ends what their processes left, and deletes unused ones. */
export function transactionKind(services: TransactionServices): NamedKind<TransactionalId> {
  const { context, tuning } = services;
  const usedAtMs = ({ state, entry }: TransactionalId): number => state.usedAtMs || entry.createdAtMs;
  return {
    name: "transaction",
    machine: transactionMachine,
    checkName: checkTransactionalId,
    notFound: transactionalIdNotFound,
    newEntry: (common) => common,
    open: (entry, journal) => new TransactionalId(services, entry, journal),
    beforeUse: () => context.format.catchUpTo(TRANSACTION_LEVEL),

    async maintain(id) {
      await context.format.catchUpTo(TRANSACTION_LEVEL);
      await id.settle().finally(() => id.recordFinished());
      const { serial, inits } = id.state;
      if (isPooledId(id.entry.name) || !isOlderThan(context.runtime.nowMs(), usedAtMs(id), tuning.idExpiryMs)) return;
      if ((await id.append({ kind: "close", serial, inits })).kind === "done")
        context.observer.count("transactional_id_expired");
    },
    // While a transaction is open its journal stays due, so that the index names all the journals that have one.
    nextWorkMs(id) {
      if (id.state.transactions.length > 0 || id.state.closed) return 0;
      return isPooledId(id.entry.name) ? Infinity : usedAtMs(id) + tuning.idExpiryMs;
    },
    topicsOf: () => [],
    summarise: (id) => Promise.resolve({ summary: summarise(id), untilMs: Number.MAX_SAFE_INTEGER }),
  };
}
