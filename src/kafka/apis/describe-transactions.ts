import { compilePattern } from "../../base/patterns.ts";
import { NEEDS } from "../../auth/required-permissions.ts";
import { openPartition } from "../../lane/lanes.ts";
import { producersOf } from "../../lane/producer-sequences.ts";
import { TransactionAdmin } from "../../transactions/admin.ts";
import type { TransactionalIdSummary } from "../../transactions/describe.ts";
import {
  array,
  int16,
  int32,
  int32OrNone,
  int64,
  int64OrNone,
  list,
  maybeString,
  since,
  string,
} from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { attempt, CHECKING_NAMES, FOR_ADMIN, FOR_GROUPS, KafkaError } from "../errors.ts";
import { eachItem, eachPartition } from "../per-item-errors.ts";

const MAX_IDS_LISTED = 100_000;
const UNFINISHED_STATES = { open: "Ongoing", committing: "PrepareCommit", aborting: "PrepareAbort" };
const ENDED_STATES = { commit: "CompleteCommit", abort: "CompleteAbort", forced: "CompleteAbort" };
/** Kafka's states. No transaction here is ever in the last two. */
const STATES = [
  "Empty",
  ...Object.values(UNFINISHED_STATES),
  ...Object.values(ENDED_STATES),
  "Dead",
  "PrepareEpochFence",
];

function stateOf({ producer, transactions: [open] }: TransactionalIdSummary): string {
  return open ? UNFINISHED_STATES[open.state] : producer?.lastEnd ? ENDED_STATES[producer.lastEnd] : "Empty";
}

export const describeProducers = defineApi(
  {
    key: 61,
    name: "DescribeProducers",
    versions: [0, 0],
    flexibleFrom: 0,
    request: { topics: list({ name: string, partitions: array(int32) }) },
    response: {
      throttleMs: int32,
      topics: list({
        name: string,
        partitions: list({
          partition: int32,
          errorCode: int16,
          errorMessage: maybeString,
          producers: list({
            id: int64,
            epoch: int32,
            lastSequence: int32OrNone,
            lastArrivalMs: int64OrNone,
            coordinatorEpoch: int32OrNone,
            openFromOffset: int64OrNone,
          }),
        }),
      }),
    },
  },
  async ({ topics }, call) => ({
    topics: await eachPartition(
      call,
      topics.map(({ name, partitions }) => ({ name, partitions: partitions.map((partition) => ({ partition })) })),
      (name, { partition }) => {
        call.grants.require(...NEEDS.readTopic, name);
        return call.bucketlog.topics.using(name, partition, async (topic) => {
          const lane = call.bucketlog.lanes.of(topic, partition);
          await lane.catchUp();
          openPartition(lane, partition);
          return { producers: producersOf(lane.state, partition) };
        });
      },
      { ...FOR_ADMIN, ...CHECKING_NAMES },
    ),
  }),
);

export const describeTransactions = defineApi(
  {
    key: 65,
    name: "DescribeTransactions",
    versions: [0, 0],
    flexibleFrom: 0,
    request: { ids: array(string) },
    response: {
      throttleMs: int32,
      transactions: list({
        errorCode: int16,
        id: string,
        state: string,
        timeoutMs: int32,
        startedAt: int64OrNone,
        producerId: int64,
        epoch: int16,
        topics: list({ name: string, partitions: array(int32) }),
      }),
    },
  },
  async ({ ids }, call) => ({
    transactions: await eachItem(
      call,
      ids,
      (id) => ({ id }),
      async (id) => {
        const found = await new TransactionAdmin(call.bucketlog.transactions).describe(id, call);
        if (!found?.producer) throw new KafkaError("TRANSACTIONAL_ID_NOT_FOUND");
        const { id: producerId, epoch, timeoutMs } = found.producer;
        const [open] = found.transactions;
        return {
          state: stateOf(found),
          timeoutMs,
          startedAt: open?.startedAt,
          producerId,
          epoch,
          topics: open?.topics,
        };
      },
      FOR_GROUPS,
    ),
  }),
);

/** Clients ask every server, so each lists only the ids that it would be chosen to coordinate. */
export const listTransactions = defineApi(
  {
    key: 66,
    name: "ListTransactions",
    versions: [0, 2],
    flexibleFrom: 0,
    request: {
      states: array(string),
      producerIds: array(int64),
      longerThanMs: since(1, int64OrNone),
      pattern: since(2, maybeString),
    },
    response: {
      throttleMs: int32,
      errorCode: int16,
      unknownStates: array(string),
      transactions: list({ id: string, producerId: int64, state: string }),
    },
  },
  ({ states, producerIds, longerThanMs, pattern }, call) =>
    attempt(
      call,
      async () => {
        const { transactions: services, context } = call.bucketlog;
        const matching = pattern ? await compilePattern(context.runtime, pattern) : undefined;
        const brokers = await call.brokers.current();
        const isOwn = (name: string): boolean => brokers.chosenFor(name).nodeId === brokers.self.nodeId;
        const { found, next } = await new TransactionAdmin(services).listIds(MAX_IDS_LISTED, isOwn, call);
        if (next !== undefined)
          context.observer.warn(`A Kafka client was shown only ${MAX_IDS_LISTED} transactional ids.`);
        const [wantedStates, wantedIds] = [new Set(states), new Set(producerIds)];
        const wantedNames = matching && new Set(await matching(found.map(({ name }) => name)));
        const transactions = found.flatMap((summary) => {
          const { name: id, producer, transactions: open } = summary;
          const state = stateOf(summary);
          const ageMs = context.runtime.nowMs() - (open[0]?.startedAt ?? Infinity);
          const isWanted =
            producer !== undefined &&
            (wantedStates.size === 0 || wantedStates.has(state)) &&
            (wantedIds.size === 0 || wantedIds.has(producer.id)) &&
            (wantedNames?.has(id) ?? true) &&
            (longerThanMs < 0 || ageMs > longerThanMs);
          return isWanted ? { id, producerId: producer.id, state } : [];
        });
        return { unknownStates: [...wantedStates].filter((state) => !STATES.includes(state)), transactions };
      },
      FOR_GROUPS,
    ),
);
