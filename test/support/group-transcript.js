import { fingerprintFor } from "../../src/groups/basis.ts";
import { groupMachine } from "../../src/groups/machine.ts";
import { checkGroupState } from "../simulation/invariants/group.js";
import { Transcript } from "./transcript.js";

export const DONE = { kind: "done" };
export const STALE = { kind: "stale" };
export const ACTIVE = { kind: "active" };
export const LATE = { kind: "late" };
export const refused = (reason) => ({ kind: "refused", reason });

/** A topic's id is its name in capitals, unless another is given. */
export const learn = (name, partitionCount, fields) => ({
  kind: "learn",
  name,
  id: name.toUpperCase(),
  laneCount: 1,
  partitionCount,
  replaces: null,
  starts: [],
  ...fields,
});
export const join = (id, topics = ["t"], fields) => ({
  kind: "join",
  member: { id, topics, sessionTimeoutMs: 5000, ...fields },
});
export const leave = (...memberIds) => ({ kind: "leave", memberIds });
export const offsetsInT = (...offsets) => [{ name: "t", id: "T", offsets }];
export const reset = (...offsets) => ({ kind: "reset", topics: offsetsInT(...offsets) });

export class GroupTranscript extends Transcript {
  constructor(...commands) {
    super(groupMachine, checkGroupState);
    for (const command of commands) this.apply(command);
  }

  slots(name = "t") {
    return this.snapshot().topics.find((topic) => topic.name === name).slots;
  }

  offsets() {
    return this.slots().map(({ committed }) => committed?.offset);
  }

  /** For each partition, its owner, and after ">" its target if that differs. "-" is nobody. */
  owners(name) {
    return this.slots(name)
      .map(({ owner = "-", target = "-" }) => (owner === target ? owner : `${owner}>${target}`))
      .join(" ");
  }

  /** The command as it would be sent at level 2, if it were decided now. */
  decide(command, arrival = { arrivalMs: this.timeMs - 1 }) {
    return { ...command, basis: { ...arrival, fingerprint: fingerprintFor(this.state, command) } };
  }
}
