import type { GroupOutcome } from "../commands.ts";
import type { RefusalReason } from "./commands.ts";

/** `abandoned` means that a wait was ended early. */
export class ClassicRefusal extends Error {
  constructor(readonly reason: RefusalReason | "abandoned") {
    super(reason);
  }
}

export function refuse(reason: RefusalReason): never {
  throw new ClassicRefusal(reason);
}

export function refuseIf(reason: RefusalReason | undefined): void {
  if (reason) refuse(reason);
}

export function refuseIfRefused(outcome: GroupOutcome): void {
  if (outcome.kind === "refused") refuseIf(outcome.reason);
}
