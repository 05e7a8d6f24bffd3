import { NEEDS } from "../../auth/required-permissions.ts";
import { distinctBy, upTo } from "../../base/collections.ts";
import { orIf } from "../../base/errors.ts";
import { accessToMove } from "../../share/share-admin.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import {
  array,
  int16,
  int32,
  int64,
  int64OrNone,
  list,
  maybeString,
  nullable,
  since,
  string,
  uuid,
} from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { attempt, ERROR, FOR_GROUPS, KafkaError } from "../errors.ts";
import { onGroup } from "../group-errors.ts";
import { epochOf } from "../leader-epochs.ts";
import { eachItem } from "../per-item-errors.ts";

const NOT_FOUND = { group_not_found: "GROUP_ID_NOT_FOUND" } as const;

export const describeShareGroupOffsets = defineApi(
  {
    key: 90,
    name: "DescribeShareGroupOffsets",
    versions: [0, 1],
    flexibleFrom: 0,
    request: { groups: list({ group: string, topics: nullable(list({ name: string, partitions: array(int32) })) }) },
    response: {
      throttleMs: int32,
      groups: list({
        group: string,
        topics: list({
          name: string,
          id: uuid,
          partitions: list({
            partition: int32,
            startOffset: int64OrNone,
            leaderEpoch: int32,
            lag: since(1, int64OrNone),
            errorCode: int16,
            errorMessage: maybeString,
          }),
        }),
        errorCode: int16,
        errorMessage: maybeString,
      }),
    },
  },
  async ({ groups }, call) => ({
    groups: await eachItem(
      call,
      distinctBy(groups, ({ group }) => group),
      ({ group }) => ({ group }),
      async ({ group, topics: asked }) => {
        const own = await call.groups.shareAdmin.topicsOf(group, call);
        const visible = own.filter((name) => call.grants.allow(...NEEDS.seeTopic, name));
        const topics = [];
        for (const one of asked ? distinctBy(asked, ({ name }) => name) : visible.map((name) => ({ name })))
          topics.push(await describeTopic(call, group, one));
        return { topics: asked ? topics : topics.filter(({ partitions }) => partitions.length > 0) };
      },
      FOR_GROUPS,
    ),
  }),
);

/** Without `partitions`, it gives those in which the group has offsets. */
async function describeTopic(call: Call, group: string, { name, partitions }: { name: string; partitions?: number[] }) {
  const { topic, positions, ...failure } = await attempt(
    call,
    async () => {
      call.grants.require(...NEEDS.seeTopic, name);
      const found = await call.bucketlog.topics.find(name).catch(orIf("invalid_request", undefined));
      return { topic: found, positions: found && (await call.groups.shareAdmin.positions(group, name, call)) };
    },
    FOR_GROUPS,
  );
  return {
    name,
    id: topic?.id,
    partitions: (partitions ?? upTo(positions?.length ?? Number("errorCode" in failure))).map((partition) => {
      const position = positions?.[partition];
      return { partition, ...position, leaderEpoch: position && topic && epochOf(topic), ...failure };
    }),
  };
}

export const alterShareGroupOffsets = defineApi(
  {
    key: 91,
    name: "AlterShareGroupOffsets",
    versions: [0, 0],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: {
      group: string,
      topics: list({ name: string, partitions: list({ partition: int32, startOffset: int64 }) }),
    },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      topics: list({
        name: string,
        id: uuid,
        partitions: list({ partition: int32, errorCode: int16, errorMessage: maybeString }),
      }),
    },
  },
  ({ group, topics: asked }, call) =>
    onGroup(
      call,
      group,
      async () => {
        const { shareAdmin } = call.groups;
        accessToMove(group, call);
        await shareAdmin.checkIdle(group, true);
        const topics = [];
        for (const { name, partitions } of asked) {
          let exists = (partition: number): boolean => partition >= 0;
          const { id, ...failure } = await onGroup(call, group, async () => {
            call.grants.require(...NEEDS.readTopic, name);
            const topic = await call.bucketlog.topics.require(name);
            exists = (partition) => partition >= 0 && partition < topic.partitionCount;
            const valid = partitions.filter(({ partition }) => exists(partition));
            const offsets = new Map(valid.map(({ partition, startOffset }) => [partition, startOffset]));
            if (offsets.size > 0) await shareAdmin.reset(group, name, [...offsets], call);
            return { id: topic.id };
          });
          const answerFor = ({ partition }: { partition: number }) =>
            exists(partition) ? { partition, ...failure } : { partition, errorCode: ERROR.UNKNOWN_TOPIC_OR_PARTITION };
          topics.push({ name, id, partitions: partitions.map(answerFor) });
        }
        return { topics };
      },
      NOT_FOUND,
    ),
);

export const deleteShareGroupOffsets = defineApi(
  {
    key: 92,
    name: "DeleteShareGroupOffsets",
    versions: [0, 0],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: { group: string, topics: list({ name: string }) },
    response: {
      throttleMs: int32,
      errorCode: int16,
      errorMessage: maybeString,
      topics: list({ name: string, id: uuid, errorCode: int16, errorMessage: maybeString }),
    },
  },
  ({ group, topics: asked }, call) =>
    onGroup(
      call,
      group,
      async () => {
        const { shareAdmin } = call.groups;
        call.grants.require(...NEEDS.deleteGroup, group);
        await shareAdmin.checkIdle(group, false);
        const remove = async (name: string) => {
          call.grants.require(...NEEDS.readTopic, name);
          const topic = await call.bucketlog.topics.find(name);
          if (await shareAdmin.deleteOffsets(group, name, call)) return { id: topic?.id };
          throw new KafkaError("UNKNOWN_TOPIC_OR_PARTITION", "The group has no offsets in this topic.");
        };
        const names = [...new Set(asked.map(({ name }) => name))];
        return {
          topics: await eachItem(
            call,
            names,
            (name) => ({ name }),
            (name) => onGroup(call, group, () => remove(name), NOT_FOUND),
          ),
        };
      },
      NOT_FOUND,
    ),
);
