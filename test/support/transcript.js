import { deepStrictEqual } from "node:assert";
import { expect } from "vitest";

const stored = (value) => JSON.parse(JSON.stringify(value));

/**
 * Runs a machine by hand. Each command is one entry, at the time in `timeMs`. It is also given to a second state that
 * is restored from a snapshot each time, and the two must agree and keep the invariants.
 */
export class Transcript {
  entryNumber = 0;
  timeMs = 1000;

  constructor(machine, checkState) {
    Object.assign(this, { machine, checkState, state: machine.initial() });
  }

  apply(command) {
    const restored = this.machine.restore(this.snapshot());
    const outcome = this.applyUnchecked(command);
    const origin = { entryNumber: this.entryNumber, timeMs: this.timeMs };
    deepStrictEqual(stored(this.machine.apply(restored, stored(command), origin)), stored(outcome));
    deepStrictEqual(stored(this.machine.snapshot(restored)), this.snapshot());
    this.checkState(this.state);
    return outcome;
  }

  /** For filling a state up to one of its limits. */
  applyUnchecked(command) {
    return this.machine.apply(this.state, stored(command), { entryNumber: ++this.entryNumber, timeMs: this.timeMs });
  }

  at(timeMs) {
    this.timeMs = timeMs;
    return this;
  }

  snapshot() {
    return stored(this.machine.snapshot(this.state));
  }

  /** The command must get this outcome, and leave the state as it was but for the fields that are `ignored`. */
  expectNoEffect(command, outcome, ignored = []) {
    const compared = () => ({ ...this.snapshot(), ...Object.fromEntries(ignored.map((field) => [field, null])) });
    const before = compared();
    expect(this.apply(command)).toEqual(outcome);
    expect(compared()).toEqual(before);
  }
}
