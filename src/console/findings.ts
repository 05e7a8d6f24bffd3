// What needs an operator's attention, from the cluster's listings. docs/program.md lists these rules.
import { MINUTE_MS } from "../base/sizes.ts";
import type {
  GroupWithLag,
  QueueDescription,
  SubscriptionDescription,
  TransactionDescription,
} from "../client/api-types.ts";
import { age, counted } from "./format.ts";

const LONG_TRANSACTION_MS = MINUTE_MS;

export interface Finding {
  kind: "subscription" | "queue" | "group" | "transaction" | "damage";
  name: string;
  /** Whether something is failing now. */
  isUrgent: boolean;
  text: string;
}

export interface Listings {
  groups: GroupWithLag[];
  queues: QueueDescription[];
  subscriptions: SubscriptionDescription[];
  transactions: TransactionDescription[];
  damaged: string[];
}

type Verdict = false | [isUrgent: boolean, text: string];

function findingsOf(kind: Finding["kind"], name: string, verdicts: Verdict[]): Finding[] {
  return verdicts.flatMap((verdict) => (verdict ? [{ kind, name, isUrgent: verdict[0], text: verdict[1] }] : []));
}

/** The urgent ones first. */
export function findingsIn(
  { groups, queues, subscriptions, transactions, damaged }: Listings,
  nowMs: number,
): Finding[] {
  // A subscription's group has no members, and its queue may have none in flight between batches.
  const subscribed = {
    groups: new Set(subscriptions.map(({ group }) => group)),
    queues: new Set(subscriptions.map(({ queue }) => queue)),
  };
  return [
    ...damaged.flatMap((name) =>
      findingsOf("damage", name, [[true, 'Its stored data is damaged. Run "bucketlog verify".']]),
    ),
    ...subscriptions.flatMap(({ name, state, stateReason, lag }) =>
      findingsOf("subscription", name, [
        state !== "active" && [
          state !== "paused" || stateReason !== null,
          `It is ${state}, with ${counted(lag, "record")} waiting. ${stateReason ?? ""}`.trim(),
        ],
      ]),
    ),
    ...transactions.flatMap(({ transactionalId, startedAt }) =>
      findingsOf("transaction", transactionalId, [
        nowMs - startedAt >= LONG_TRANSACTION_MS && [
          true,
          `It has been open for ${age(startedAt, nowMs)}, and readers of its partitions wait for it.`,
        ],
      ]),
    ),
    ...queues.flatMap(({ name, deadLetterTopic, counts: { dead, lost, ready, inFlight } }) =>
      findingsOf("queue", name, [
        // That count never falls, so it may be about the distant past.
        lost > 0 && [
          false,
          `Since it was created, it has lost ${counted(lost, "message")}, whose records were removed before delivery.`,
        ],
        dead > 0 && deadLetterTopic !== null && [true, `It has ${counted(dead, "dead letter")}.`],
        ready > 0 &&
          inFlight === 0 &&
          !subscribed.queues.has(name) && [
            false,
            `It has ${counted(ready, "message")} ready, and no worker holds any.`,
          ],
      ]),
    ),
    ...groups.flatMap(({ name, lag, memberCount }) =>
      findingsOf("group", name, [
        lag > 0 &&
          memberCount === 0 &&
          !subscribed.groups.has(name) && [false, `It is ${counted(lag, "record")} behind, and has no members.`],
      ]),
    ),
  ].sort((left, right) => Number(right.isUrgent) - Number(left.isUrgent));
}
