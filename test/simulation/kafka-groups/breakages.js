const isKip848 = ({ kind }) => kind === "kip848";
const isRolled = (plan) => isKip848(plan) && plan.classicShare > 0;
const isShare = ({ kind }) => kind === "share";
const isReset = (plan) => isShare(plan) && plan.resets;

/** As in ../breakages.js, for runs of Kafka's newer groups. */
export const KAFKA_GROUP_BREAKAGES = [
  {
    name: "moving a partition that its KIP-848 owner has not let go of",
    file: "src/groups/assignor.ts",
    find: "isForKafka && slot.givenAt === undefined &&",
    put: "isForKafka &&",
    caughtAs: ["two owners", "stale commit"],
    needs: isKip848,
  },
  {
    name: "taking a KIP-848 commit from any earlier epoch",
    file: "src/groups/kip848/members.ts",
    find: "return slot?.owner === member.id && (slot.givenAt ?? Infinity) <= claim.generation;",
    put: "return true;",
    caughtAs: ["stale commit"],
    needs: isKip848,
  },
  {
    name: "keeping a member's epoch when it releases a partition",
    file: "src/groups/kip848/apply.ts",
    find: "timeMs, toRelease.length > 0)",
    put: "timeMs, false)",
    caughtAs: ["stale commit"],
    needs: isKip848,
  },
  {
    name: "forgetting classic members' partitions when their group is converted",
    file: "src/groups/kip848/convert.ts",
    find: "if (slot.owner === undefined) Object.assign(slot, given);",
    put: ";",
    caughtAs: ["two owners", "stale commit"],
    needs: isRolled,
  },
  {
    name: "taking a scan from before a reset",
    file: "src/queues/apply-priority-bands.ts",
    find: " || source.resetAt !== command.resetAt",
    put: "",
    caughtAs: ["lost message", "wrong counts"],
    needs: isReset,
  },
  {
    name: "loading spilled messages that a reset has dropped",
    file: "src/queues/state.ts",
    find: "if (!dropped) return rows;",
    put: "if (dropped ?? true) return rows;",
    caughtAs: ["lost message", "wrong counts", "broken invariant"],
    needs: isReset,
  },
  {
    name: "taking a spill from before a reset",
    file: "src/queues/apply-priority-bands.ts",
    find: "the dropped messages.\n  state.revision++;",
    put: "",
    caughtAs: ["lost message", "wrong counts", "broken invariant"],
    needs: isReset,
  },
  {
    name: "calling an acknowledgement done that came after its lock had ended",
    file: "src/share/holding.ts",
    find: "stale.length > 0 &&",
    put: "false &&",
    caughtAs: ["duplicate"],
    needs: isShare,
  },
].map((breakage) => ({ ...breakage, of: "kafka-groups" }));
