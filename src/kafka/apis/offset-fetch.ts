import { NEEDS } from "../../auth/required-permissions.ts";
import { mapLimited } from "../../base/async.ts";
import { distinctBy, groupBy } from "../../base/collections.ts";
import { orIf } from "../../base/errors.ts";
import type { Claim } from "../../groups/classic/commands.ts";
import { PARALLEL_LANES } from "../../lane/lanes.ts";
import {
  array,
  between,
  bool,
  int16,
  int32,
  int32OrNone,
  int64OrNone,
  list,
  maybeString,
  nullable,
  since,
  string,
} from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { groupNameOf } from "../empty-group-id.ts";
import { ERROR, FOR_GROUPS } from "../errors.ts";
import { onGroup } from "../group-errors.ts";
import { eachItem } from "../per-item-errors.ts";
import { nameOrId, resolveTopics } from "../topic-ids.ts";

const asked = nullable(list({ ...nameOrId(10), partitions: array(int32) }));
const answered = list({
  ...nameOrId(10),
  partitions: list({
    partition: int32,
    offset: int64OrNone,
    leaderEpoch: since(5, int32OrNone),
    metadata: string,
    errorCode: int16,
  }),
});

export const offsetFetch = defineApi(
  {
    key: 9,
    name: "OffsetFetch",
    versions: [1, 10],
    flexibleFrom: 6,
    request: {
      group: between(0, 7, string),
      topics: between(0, 7, asked),
      groups: since(
        8,
        list({ group: string, memberId: since(9, maybeString), epoch: since(9, int32OrNone), topics: asked }),
      ),
      requireStable: since(7, bool),
    },
    response: {
      throttleMs: since(3, int32),
      topics: between(0, 7, answered),
      errorCode: between(2, 7, int16),
      groups: since(8, list({ group: string, topics: answered, errorCode: int16 })),
    },
  },
  async (request, call) => {
    const wanted =
      call.version < 8 ? [{ ...request, memberId: null, epoch: -1 }] : distinctBy(request.groups, ({ group }) => group);
    const groups = await eachItem(
      call,
      wanted,
      ({ group }) => ({ group }),
      ({ group, memberId, epoch, topics }) =>
        onGroup(call, group, async () => {
          const resolved = await resolveTopics(call, topics ?? [], {
            usesIds: call.version >= 10,
            translations: FOR_GROUPS,
          });
          const asker =
            memberId === null && epoch < 0
              ? undefined
              : { memberId: memberId ?? "", instanceId: null, generation: epoch };
          const found = await offsetsOf(
            call,
            groupNameOf(group),
            topics && resolved.topics,
            request.requireStable,
            asker,
          );
          return { topics: topics ? resolved.withIds(found) : await withCurrentIds(call, found) };
        }),
    );
    const errorCode = groups[0]?.errorCode;
    if (call.version >= 2 || errorCode === undefined) return { ...groups[0], groups };
    // Version 1 has nowhere else to put the error.
    return {
      topics: request.topics?.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map((partition) => ({ partition, errorCode })),
      })),
    };
  },
);

/** Every partition that was asked for, with -1 where nothing is committed. Without a list, all that are committed. */
async function offsetsOf(
  call: Call,
  group: string,
  topics: { name: string; partitions: number[] }[] | null,
  requiresStable: boolean,
  asker: Claim | undefined,
) {
  const isVisible = (name: string): boolean => call.grants.allow(...NEEDS.seeTopic, name);
  const committed = await call.bucketlog.coordinator.committed(
    group,
    topics?.map(({ name }) => name),
    call,
    requiresStable,
    asker,
  );
  const answerFor = (name: string, partition: number) => {
    if (!isVisible(name)) return { errorCode: ERROR.TOPIC_AUTHORIZATION_FAILED };
    const found = committed.get(name)?.get(partition);
    return found?.isPending ? { errorCode: ERROR.UNSTABLE_OFFSET_COMMIT } : found;
  };
  const named =
    topics &&
    Array.from(
      groupBy(topics, ({ name }) => name),
      ([name, own]) => ({ name, partitions: [...new Set(own.flatMap(({ partitions }) => partitions))] }),
    );
  const wanted = named ?? Array.from(committed, ([name, own]) => ({ name, partitions: [...own.keys()] }));
  return wanted.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map((partition) => ({ partition, ...answerFor(name, partition) })),
  }));
}

/** For an answer whose topics the request did not name. */
async function withCurrentIds<Answer extends { name: string }>(call: Call, answers: Answer[]): Promise<Answer[]> {
  if (call.version < 10) return answers;
  const withId = async (answer: Answer): Promise<Answer[]> => {
    const topic = await call.bucketlog.topics.lookUp(answer.name).catch(orIf("data_damaged", undefined));
    return topic ? [{ ...answer, id: topic.id }] : [];
  };
  return (await mapLimited(answers, PARALLEL_LANES, withId)).flat();
}
