import { groupBy } from "../../src/base/collections.ts";
import { CLASSIC_GROUP, MEMBERLESS_GROUP, partitionsIn } from "./classic-workloads.js";

/** A request that has no answer, or whose outcome is unknown, may take effect at any later time. */
const isOpen = ({ value, error }) => !value && (!error || error.code === "outcome_unknown");

/** What Kafka's consumers saw. Requests that overlap are ordered by when they were sent only if all clocks agreed. */
export function* checkClassicGroups({ groupCalls, refusesLateRequests }, topics, { low, high }) {
  const isOrdered = Boolean(refusesLateRequests) && low === high;
  const precedes = (first, second) =>
    (first.end < second.start && !isOpen(first)) || (isOrdered && first.sentMs < second.sentMs);
  const calls = groupCalls.filter(({ group }) => group === CLASSIC_GROUP || group === MEMBERLESS_GROUP);
  yield* checkGenerations(calls);
  if (isOrdered) yield* checkStaticMembers(calls);
  const onOffsets = calls.filter(({ partition }) => partition !== undefined);
  for (const [key, own] of groupBy(onOffsets, ({ group, partition }) => `partition ${partition} of group ${group}`))
    yield* checkOffsets(key, own, precedes, topics[own[0].topic].isReplaced);
}

function* checkGenerations(calls) {
  const answered = (name) => calls.filter(({ operation, value }) => operation === name && value);
  for (const [generation, syncs] of groupBy(answered("syncGroup"), ({ claim }) => claim.generation)) {
    // A static member that is restarted keeps its partitions under a new id.
    const owners = syncs.flatMap(({ claim, value }) =>
      partitionsIn(value).map((partition) => ({ partition, owner: claim.instanceId ?? claim.memberId })),
    );
    for (const [partition, own] of groupBy(owners, (one) => one.partition)) {
      if (own.some(({ owner }) => owner !== own[0].owner))
        yield ["two owners", `partition ${partition} had two Kafka members in generation ${generation}`];
    }
  }
  const joins = answered("joinGroup");
  for (const { operation, claim, start } of [...answered("offsetCommit"), ...answered("groupHeartbeat")]) {
    if (claim.generation >= 0 && joins.some(({ value, end }) => end < start && value.generation > claim.generation))
      yield [
        "commit not fenced",
        `${operation} was taken from generation ${claim.generation} after the next had begun`,
      ];
  }
}

/** Only a restart that was asked for after a member's own may take its place. */
function* checkStaticMembers(calls) {
  const starts = calls.filter(({ member }) => member?.id === "");
  for (const { claim, error, end } of calls) {
    const own = error?.code === "fenced_instance" && starts.find(({ value }) => value?.memberId === claim.memberId);
    const isRestart = (other) =>
      other !== own && other.claim.instanceId === claim.instanceId && other.sentMs >= own.sentMs && other.start < end;
    if (own && !starts.some(isRestart))
      yield ["late command landed", `an older join fenced instance ${claim.instanceId}`];
  }
}

function* checkOffsets(key, calls, precedes, isReplaced) {
  const commits = calls.filter(({ operation }) => operation === "offsetCommit");
  for (const read of calls.filter(({ operation, value }) => operation === "offsetFetch" && value)) {
    const { offset } = read.value;
    const earlier = commits.filter(({ value, end }) => value && end < read.start);
    // A topic that is made again has no offsets, or starts at its first record.
    if (offset === undefined || (isReplaced && offset === 0)) {
      if (!isReplaced && earlier.length > 0) yield ["offset moved back", `${key} has lost its offset`];
      continue;
    }
    const source = commits.find((commit) => commit.offset === offset && commit.start < read.end);
    if (!source?.value && !(source && isOpen(source))) {
      yield ["undelivered commit", `${key} is at ${offset}, which nobody sent, or which was refused`];
      continue;
    }
    if (source.topicId !== undefined && !read.topicIds.includes(source.topicId))
      yield ["record skipped", `${key} is at ${offset}, which was a position in a deleted topic`];
    const newer = !isReplaced && earlier.find((commit) => precedes(source, commit));
    if (newer)
      yield ["late command landed", `${key} was committed at ${newer.offset}, and then is at the older ${offset}`];
  }
}
