import { mapLimited } from "../base/async.ts";
import { int16, int32, list, string } from "./codec/types.ts";
import type { Call } from "./define-api.ts";
import { attempt, type Failure, KafkaError, type Translations } from "./errors.ts";

const PARALLEL_ITEMS = 32;

/** A response that has only an error code for each partition. */
export const partitionErrors = list({ name: string, partitions: list({ partition: int32, errorCode: int16 }) });

/** Handles each item of a request separately, so each has its own error. `echo` returns the fields that name it. */
export function eachItem<Item, Echo extends object, Result extends object>(
  call: Call,
  items: readonly Item[],
  echo: (item: Item) => Echo,
  work: (item: Item) => Promise<Result | undefined> | Result | undefined,
  translations?: Translations,
): Promise<(Echo & Partial<Result> & Partial<Failure>)[]> {
  return mapLimited(items, PARALLEL_ITEMS, async (item) => ({
    ...echo(item),
    ...(await attempt(call, () => work(item), translations)),
  }));
}

/** Like `eachItem`, for the commonest shape of request: topics, each with partitions. */
export async function eachPartition<Item extends { partition: number }, Result extends object>(
  call: Call,
  topics: readonly { name: string; partitions: Item[] }[],
  work: (name: string, item: Item) => Promise<Result | undefined> | Result | undefined,
  translations?: Translations,
): Promise<{ name: string; partitions: ({ partition: number } & Partial<Result> & Partial<Failure>)[] }[]> {
  const all = topics.flatMap(({ name, partitions }) => partitions.map((item) => ({ name, item })));
  const results = await eachItem(
    call,
    all,
    ({ item }) => ({ partition: item.partition }),
    ({ name, item }) => work(name, item),
    translations,
  );
  let taken = 0;
  return topics.map(({ name, partitions }) => ({
    name,
    partitions: results.slice(taken, (taken += partitions.length)),
  }));
}

/** Given what a request says of one thing. Kafka refuses a change that names the thing twice. */
export function onlyOne<Item>([only, again]: readonly Item[]): Item {
  if (only !== undefined && again === undefined) return only;
  throw new KafkaError("INVALID_REQUEST", "The request names this more than once.");
}
