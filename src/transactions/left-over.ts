// A journal of the pool holds a transaction until some process records that it has finished. Requests help with that, since
// maintenance may be minutes away. But a participant that cannot be written must hold up only the requests that need it.
import { mapLimited } from "../base/async.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import { laneIdsIn, type Participants } from "./state.ts";
import type { TransactionalId } from "./transactional-id.ts";

/** Once a journal holds this many that are decided or overdue, each request ends a few of them. */
const MAX_LEFT_OVER = 64;
const ENDED_PER_REQUEST = 4;
const MAX_WAIT_MS = 100;
const PAUSE_AFTER_FAILURE_MS = 10 * SECOND_MS;

/** When each journal's last attempt began, unless it has succeeded. */
const attemptedAtMs = new WeakMap<TransactionalId, number>();

export async function endSomeLeftOver(id: TransactionalId): Promise<void> {
  const { runtime, background } = id.services.context;
  const left = id.unfinished.filter((transaction) => transaction.decision ?? id.isOverdue(transaction));
  if (left.length < MAX_LEFT_OVER || isRecent(runtime, attemptedAtMs.get(id) ?? -Infinity, PAUSE_AFTER_FAILURE_MS))
    return;
  attemptedAtMs.set(id, runtime.nowMs());
  const first = Math.floor(runtime.random() * (left.length - ENDED_PER_REQUEST + 1));
  const limit = new TimeLimit(runtime, MAX_WAIT_MS);
  const ending = id.settle(left.slice(first, first + ENDED_PER_REQUEST)).then(() => attemptedAtMs.delete(id));
  background.run(
    "Ending transactions that were left over",
    ending.finally(() => limit.end()),
  );
  await limit.ended;
}

/** Throws if a participant still cannot be given an end that it has missed, since a new transaction would be left over too. */
export async function requireWritable({ services }: TransactionalId, { topics, groups }: Participants): Promise<void> {
  if (services.missedEnds.size === 0) return;
  await mapLimited(
    [...topics.flatMap(laneIdsIn), ...groups.map(({ id }) => id)],
    PARALLEL_LANES,
    async (participantId) => {
      await services.missedEnds.get(participantId)?.();
      services.missedEnds.delete(participantId);
    },
  );
}
