import { mapLimited } from "../../base/async.ts";
import { groupBy, upTo } from "../../base/collections.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { laneIdOf } from "../../lane/lanes.ts";
import { LOG_DIRECTORY } from "../broker-configs.ts";
import { array, bool, int16, int32, int64, int64OrNone, list, nullable, since, string } from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { attempt, FOR_ADMIN } from "../errors.ts";

const PARALLEL_TOPICS = 8;

/**
 * Consoles add up what every broker reports. The stores hold each partition once, so only its leader reports it. A
 * bucket has no capacity, so the volume's sizes are left unknown.
 */
export const describeLogDirs = defineApi(
  {
    key: 35,
    name: "DescribeLogDirs",
    versions: [1, 5],
    flexibleFrom: 2,
    request: { topics: nullable(list({ name: string, partitions: array(int32) })) },
    response: {
      throttleMs: int32,
      errorCode: since(3, int16),
      directories: list({
        errorCode: int16,
        path: string,
        topics: list({
          name: string,
          partitions: list({ partition: int32, sizeBytes: int64, offsetLag: int64, isFuture: bool }),
        }),
        totalBytes: since(4, int64OrNone),
        usableBytes: since(4, int64OrNone),
        isCordoned: since(5, bool),
      }),
    },
  },
  ({ topics }, call) =>
    attempt(
      call,
      async () => {
        call.grants.require("read", "cluster");
        return { directories: [{ path: LOG_DIRECTORY, topics: await sizesOf(call, topics) }] };
      },
      FOR_ADMIN,
    ),
);

async function sizesOf({ bucketlog, brokers, grants }: Call, asked: { name: string; partitions: number[] }[] | null) {
  const { topics, fetcher, context } = bucketlog;
  const wanted = asked && groupBy(asked, ({ name }) => name);
  const isVisible = (name: string): boolean => (wanted?.has(name) ?? true) && grants.allow("any", "topic", name);
  const [view, listed] = await Promise.all([brokers.current(), topics.list(Infinity, undefined, isVisible)]);
  const replicasOf = brokers.replicaFinder(view, undefined);
  const found = await mapLimited(listed.topics, PARALLEL_TOPICS, async (topic) => {
    const { name } = topic;
    const byLane = await replicasOf(topic);
    const named = wanted && new Set(wanted.get(name)?.flatMap(({ partitions }) => partitions));
    const own = upTo(topic.partitionCount).filter(
      (one) => (named?.has(one) ?? true) && byLane.get(laneIdOf(topic, one))?.[0]?.nodeId === view.self.nodeId,
    );
    if (own.length === 0) return [];
    try {
      const sizes = await fetcher.sizesOf((await fetcher.describe(name)).topic);
      return [{ name, partitions: own.map((partition) => ({ partition, sizeBytes: sizes[partition] })) }];
    } catch (error) {
      if (hasCode(error, "data_damaged")) context.observer.warn(messageOf(error));
      else if (!hasCode(error, "topic_not_found")) throw error;
      return [];
    }
  });
  return found.flat();
}
