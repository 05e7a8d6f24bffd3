import { mapLimited } from "../base/async.ts";
import { messageOf, orIf } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Directory } from "../journal/directory.ts";
import {
  type EndOverdue,
  isSameTransaction,
  openIn,
  type Participant,
  TRANSACTION_LEVEL,
  type TransactionRef,
} from "../journal/participant.ts";
import type { Context } from "../storage/context.ts";
import type { TransactionalId } from "./transactional-id.ts";
import type { TransactionTuning } from "./tuning.ts";

/** One request ends no more than this many. The next goes on. */
const MAX_AT_ONCE = 16;
const RETRY_MS = SECOND_MS;
const MAX_TRACKED = 1000;

/** For those who are held up by a lane's or a group's open transactions. `directory` is called only when there is one. */
export function endingOverdue(
  context: Context,
  directory: () => Directory<TransactionalId>,
  { keptEnds }: TransactionTuning,
): EndOverdue {
  const { runtime, observer } = context;
  const attempts = recentMap<{ atMs: number; done: Promise<void> }>(MAX_TRACKED);

  async function end(participant: Participant, open: TransactionRef): Promise<void> {
    const settle = async (id: TransactionalId): Promise<boolean> => {
      const own = id.state.transactions.filter((transaction) => isSameTransaction(id.refOf(transaction), open));
      await id.settle(own);
      return own.length > 0;
    };
    if (await directory().using(open.owner, settle).catch(orIf("transaction_not_found", false))) return;
    await participant.catchUp();
    if (!openIn(participant.state, open)) return;
    // The journal drops a transaction only once every participant has its end, so it has been deleted or has lost entries.
    observer.warn(`A transaction of ${quote(open.owner)} is aborted, since its journal no longer has it.`);
    const { owner, producerId, epoch, serial, deadlineMs } = open;
    const transaction = { owner, producerId, epoch, serial, deadlineMs };
    await context.format.catchUpTo(TRANSACTION_LEVEL);
    await participant.append({ kind: "end", transaction, isCommit: false, keptEnds });
  }

  function attempt(participant: Participant, open: TransactionRef): Promise<void> {
    const name = `${open.producerId} ${open.serial}`;
    const last = attempts.get(name);
    if (last && isRecent(runtime, last.atMs, RETRY_MS)) return last.done;
    const done = end(participant, open).catch((error: unknown) =>
      observer.warn(`Ending an overdue transaction of ${quote(open.owner)} failed: ${messageOf(error)}`),
    );
    attempts.set(name, { atMs: runtime.nowMs(), done });
    return done;
  }

  return async (participant) => {
    const overdue = participant.state.transactions?.open.filter(({ deadlineMs }) => deadlineMs < runtime.nowMs()) ?? [];
    await mapLimited(overdue.slice(0, MAX_AT_ONCE), MAX_AT_ONCE, (open) => attempt(participant, open));
  };
}
