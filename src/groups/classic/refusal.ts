import type { GroupOutcome } from "../commands.ts";
import type { RefusalReason } from "./commands.ts";

/** `abandoned` means that a wait was ended early. */
export class ClassicRefusal extends Error {
  constructor(readonly reason: RefusalReason | "abandoned") {
    super(reason);
  }
}

export function refuseIf(reason: RefusalReason | undefined): void {
  if (reason) throw new ClassicRefusal(reason);
}

export function refuseIfRefused(outcome: GroupOutcome): void {
  if (outcome.kind === "refused") refuseIf(outcome.reason);
}
