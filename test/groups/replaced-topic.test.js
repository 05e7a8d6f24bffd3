import { expect } from "vitest";
import { fetchedOffset, newMember, settled, subscribedTo } from "../support/classic.js";
import { fill, filledTopic, TestMember } from "../support/groups.js";
import { maintain } from "../support/maintenance.js";
import { outcomeOf, stalled, STALLS } from "../support/stalls.js";
import { scenario } from "../support/world.js";

const READS_T = { protocols: subscribedTo("t"), sessionTimeoutMs: 3_600_000 };

/** Makes topic t again with three records, once `meanwhile` has run. */
async function replaceTopic(world, meanwhile) {
  await world.process().topics.delete("t");
  await meanwhile?.();
  await filledTopic(world, 1, 3);
}

scenario("an HTTP member that asked for latest gets the new topic from its start", async (world) => {
  const process = await filledTopic(world, 1, 5);
  const member = new TestMember(world, { autoOffsetReset: "latest" });
  await member.poll();
  await fill(process, [0], 1, { from: 5 });
  expect(await member.poll()).toEqual(["0.5"]);
  const old = member.cursor;
  await replaceTopic(world);
  expect(await member.poll()).toEqual(["0.0", "0.1", "0.2"]);
  expect(await outcomeOf(member.commit(old))).toBe("member_fenced");
});

for (const [when, meanwhile] of Object.entries({ "at once": () => undefined, "after maintenance": maintain })) {
  for (const [request, send] of Object.entries({
    heartbeat: (member) => member.beat(),
    commit: (member) => outcomeOf(member.commit(2)),
    join: (member) => outcomeOf(member.join()),
  })) {
    scenario(
      `when its topic is made again ${when}, a Kafka member's ${request} sends it to the start`,
      async (world) => {
        await filledTopic(world, 1, 2);
        const member = await settled(world, READS_T, ["t"]);
        await replaceTopic(world, () => meanwhile(world));
        expect([await send(member), await outcomeOf(member.commit(2))]).toEqual(["unknown_member", "unknown_member"]);
        const again = await settled(world, READS_T, ["t"]);
        expect([await fetchedOffset(world), await again.beat()]).toEqual([0, "ok"]);
      },
    );
  }
}

scenario("Kafka members that read other topics keep their membership", async (world, time) => {
  await (await filledTopic(world, 1, 2)).topics.create({ name: "other" });
  const [reader, bystander] = [await settled(world, READS_T), newMember(world, { protocols: subscribedTo("other") })];
  await Promise.all([bystander.join(), time.sleep(100).then(() => reader.join())]);
  await reader.sync(["t", "other"]);
  await replaceTopic(world);
  expect([await reader.beat(), await bystander.beat()]).toEqual(["unknown_member", "rebalancing"]);
});

for (const [when, stall] of Object.entries(STALLS)) {
  scenario(`a commit for the old topic, whose server stalls ${when}, is not stored for the new one`, async (world) => {
    await filledTopic(world, 1, 2);
    const outsider = newMember(world);
    await outsider.commit(1);
    const wake = await stalled(world, stall, (slow) => outsider.commit(2, slow));
    await replaceTopic(world);
    await wake();
    expect(await fetchedOffset(world)).toBeUndefined();
  });
}

scenario("a Kafka member of a deleted group is a stranger to the next of that name", async (world) => {
  const process = await filledTopic(world, 1, 2);
  const old = await settled(world);
  await process.coordinator.leave("g", old);
  await process.groups.delete("g");
  const next = await settled(world);
  expect([next.generation, await old.beat(), await outcomeOf(old.commit(2))]).toEqual([
    old.generation,
    "unknown_member",
    "unknown_member",
  ]);
});
