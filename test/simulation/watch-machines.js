import { deepStrictEqual } from "node:assert/strict";
import { groupMachine } from "../../src/groups/machine.ts";
import { laneMachine } from "../../src/lane/machine.ts";
import { queueMachine } from "../../src/queues/machine.ts";
import { transactionMachine } from "../../src/transactions/machine.ts";
import { checkGroupState } from "./invariants/group.js";
import { checkLaneChange, checkLaneState, risingNumbersOf } from "./invariants/lane.js";
import { checkQueueState } from "./invariants/queue.js";
import { checkTransactionalIdState } from "./invariants/transactional-id.js";

const CHECKS = new Map([
  [laneMachine, { checkState: checkLaneState, before: risingNumbersOf, checkChange: checkLaneChange }],
  [groupMachine, { checkState: checkGroupState }],
  [queueMachine, { checkState: checkQueueState }],
  [transactionMachine, { checkState: checkTransactionalIdState }],
]);

/**
 * Checks every command that any process applies, until the function that this returns is called. The first process to
 * apply one must leave a state that keeps the invariants and survives a checkpoint. Each other must get the same outcome
 * and the same state, whether it came by a checkpoint or by every entry.
 */
export function watchMachines(violations) {
  const results = new Map();
  /** By state: the entry that it is in the middle of, and how many of its commands it has applied. */
  const progress = new WeakMap();

  function check(machine, state, command, { entryId }, outcome, before) {
    const index = progress.get(state)?.entryId === entryId ? progress.get(state).index + 1 : 0;
    progress.set(state, { entryId, index });
    const [name, result] = [`${entryId} ${index}`, JSON.stringify([outcome, machine.snapshot(state)])];
    const first = results.get(name);
    if (first === result) return;
    if (first) return deepStrictEqual(JSON.parse(result), JSON.parse(first), "processes agree on each entry");
    results.set(name, result);
    const { checkState, checkChange } = CHECKS.get(machine);
    checkState(state);
    checkChange?.(before, state, command, outcome);
    const restored = JSON.stringify([outcome, machine.snapshot(machine.restore(JSON.parse(result)[1]))]);
    if (restored !== result) deepStrictEqual(JSON.parse(restored), JSON.parse(result), "a checkpoint loses nothing");
  }

  const originals = Array.from(CHECKS.keys(), (machine) => [machine, machine.apply]);
  for (const [machine, apply] of originals) {
    machine.apply = (state, command, origin) => {
      const before = CHECKS.get(machine).before?.(state);
      const outcome = apply(state, command, origin);
      try {
        if (origin.entryId !== "") check(machine, state, command, origin, outcome, before);
      } catch (error) {
        violations.push(["broken invariant", `after ${command.kind} in entry ${origin.entryNumber}: ${error.message}`]);
      }
      return outcome;
    };
  }
  return () => originals.forEach(([machine, apply]) => (machine.apply = apply));
}
