import { planRun } from "../plan.js";

export const GROUP_EVENTS = [
  ...["crash", "freeze", "landed_late", "landed_after_all", "clock_skewed", "request_delayed"],
  ...["member_expired", "late_command_refused", "spilled", "spills_merged", "spill_loaded"],
  ...["converted", "converted_back", "static_member_stopped", "partition_revoked", "commit_fenced", "offsets_reset"],
];

/** What one seed's run of KIP-848 groups or share groups is made of. The stores' faults are those of any other run. */
export function planKafkaGroups(dice) {
  const { pick, chance, between } = dice;
  const base = planRun(dice);
  const sessionMs = pick([1500, 4000]);
  return {
    ...base,
    fastIntake: false,
    upgradeAtMs: undefined,
    durationMs: 5000,
    kind: pick(["kip848", "kip848", "share"]),
    pauseMs: pick([40, 120, 300]),
    partitions: pick([2, 3, 5]),
    members: pick([2, 3, 4]),
    /** How likely a new member is to speak the classic protocol. */
    classicShare: pick([0, 0, 0.5, 0.8]),
    assignor: pick([undefined, "range"]),
    sessionMs,
    rebalanceTimeoutMs: pick([700, 5000]),
    clusterConfig: {
      "group.initial.rebalance.delay.ms": pick(["0", "200"]),
      "group.consumer.session.timeout.ms": `${sessionMs}`,
      "group.share.session.timeout.ms": `${sessionMs}`,
      "group.share.record.lock.duration.ms": pick(["400", "1500"]),
      "group.share.delivery.count.limit": "1000",
    },
    resets: chance(0.6),
    checksStorage: chance(0.3),
    faultRates: { ...(chance(0.3) ? {} : base.faultRates), request_delayed: chance(0.7) ? between(0, 0.3) : 0 },
  };
}
