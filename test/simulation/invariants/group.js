import { ok } from "node:assert";
import { sum } from "../../../src/base/sizes.ts";
import { MAX_GROUP_METADATA_LENGTH, MAX_GROUP_PARTITIONS, MAX_MEMBERS } from "../../../src/groups/commands.ts";
import { assignorOf } from "../../../src/groups/kip848/members.ts";

const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
const areDistinct = (values) => new Set(values).size === values.length;
const valuesOf = (members, field) => members.flatMap((member) => member[field] ?? []);

/** Throws unless the state is one that a group's machine may be in after an entry. */
export function checkGroupState(state) {
  const { closed, members, topics, classic } = state;
  ok(!closed || members.size + topics.size + classic.members.length === 0, "a closed group is empty");
  ok(members.size === 0 || classic.members.length === 0, "a group has members of one protocol");
  ok(members.size + classic.members.length <= MAX_MEMBERS, "members are within their limit");
  for (const [id, member] of members) ok(id === member.id, "a member is kept under its id");
  for (const field of ["instanceId", "follows"])
    ok(areDistinct(valuesOf([...members.values()], field)), `no two members have the same ${field}`);

  const slots = [...topics.values()].flatMap((topic) => topic.slots);
  ok(slots.length <= MAX_GROUP_PARTITIONS, "partitions are within their limit");
  const metadataLength = sum(slots, ({ committed }) => committed?.metadata?.length ?? 0);
  ok(metadataLength <= MAX_GROUP_METADATA_LENGTH, "metadata is within its limit");

  const shareOf = new Map(Array.from(members.keys(), (id) => [id, slots.filter(({ target }) => target === id).length]));
  for (const [name, topic] of topics) {
    ok(name === topic.name, "a topic is kept under its name");
    const readers = [...members.values()].filter((member) => member.topics.includes(name)).map(({ id }) => id);
    const smallestShare = Math.min(...readers.map((id) => shareOf.get(id)));
    for (const slot of topic.slots) {
      checkSlot(state, slot, readers);
      ok(
        !slot.target || assignorOf(state) === "range" || shareOf.get(slot.target) < smallestShare + 2,
        "no partition could go to a member with two fewer",
      );
    }
  }
  checkClassic(classic);
  checkKip848(state, slots);
  const sharing = state.share?.members ?? [];
  ok(!state.share || members.size + classic.members.length === 0, "a share group has no other kind of member");
  ok(areDistinct(valuesOf(sharing, "memberId")), "no two members of a share group have the same client's id");
}

function checkKip848({ members, epoch }, slots) {
  const all = [...members.values()].flatMap(({ kafka }) => kafka ?? []);
  ok(all.length === 0 || all.length === members.size, "a group does not have both HTTP and KIP-848 members");
  ok(all.length === 0 || all.some(({ profile }) => !profile.protocols), "a group of classic members is classic");
  ok(areDistinct(all.map(({ profile }) => profile.memberId)), "no two KIP-848 members have the same client's id");
  ok(
    all.every((one) => one.acknowledgedEpoch <= one.epoch && one.epoch <= epoch),
    "a member's epoch has come",
  );
  for (const { owner, target, givenAt, isRevoking } of slots) {
    const kafka = members.get(owner)?.kafka;
    ok(givenAt === undefined ? !isRevoking : givenAt <= kafka?.epoch, "a partition was given in an epoch of its owner");
    ok(!kafka || givenAt !== undefined || owner === target, "a partition that has not been given follows its target");
  }
}

function checkSlot({ members, epoch }, slot, readers) {
  const { owner, target, committed, start, serial, rewoundAt, sequence = 0 } = slot;
  ok(
    target === undefined ? readers.length === 0 : readers.includes(target),
    "a partition has one of its subscribers as target",
  );
  ok(
    owner === undefined ? target === undefined : members.has(owner),
    "a partition with a reader has a member as owner",
  );
  ok(slot.epoch <= epoch && (owner === undefined || slot.epoch > 0), "ownership began in an epoch that has come");
  ok(isCount(committed?.offset ?? 0) && isCount(start ?? 0), "offsets are whole numbers from 0");
  ok([serial, rewoundAt, sequence].every(isCount), "serials are whole numbers from 0");
  ok(rewoundAt <= serial && sequence <= serial, "the last rewind is no later than the last commit");
}

function checkClassic({ members, phase, generation, leaderId, protocol, delayUntilMs }) {
  ok(areDistinct(valuesOf(members, "id")), "no two Kafka members have the same id");
  ok(areDistinct(valuesOf(members, "instanceId")), "no two Kafka members have the same instance id");
  if (members.length === 0) return ok(phase === "stable", "an empty group is stable");

  const offers = (member, wanted) => member.protocols.some(([name]) => name === wanted);
  const isShared = (name) => members.every((member) => offers(member, name));
  ok(
    members[0].protocols.some(([name]) => isShared(name)),
    "the members have a protocol in common",
  );
  if (phase === "joining")
    return ok(
      delayUntilMs !== undefined || members.some(({ isReady }) => !isReady),
      "a rebalance is waiting for somebody",
    );

  ok(generation > 0 && members.some(({ id }) => id === leaderId), "a generation is led by one of its members");
  ok(isShared(protocol), "every member offered the generation's protocol");
  ok(
    phase === "stable" || members.every(({ assignment }) => assignment === ""),
    "nothing is assigned before the leader has sent its assignment",
  );
}
