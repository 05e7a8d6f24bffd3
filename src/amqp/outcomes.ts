import type { Settlement } from "../queues/commands.ts";
import type { Fields } from "./read-values.ts";
import { boolean, composite, type Value } from "./types.ts";

const MAX_REASON_CHARACTERS = 256;
const ACK: Settlement = { action: "ack" };
/** For a message whose consumer has failed. It may have been the cause, so the attempt counts, but it need not wait. */
export const CONSUMER_GONE: Settlement = { action: "release", delayMs: 0 };

/** Undefined unless the state is an outcome. */
export function settlementOf(state: Fields | undefined): Settlement | undefined {
  switch (state?.descriptor) {
    case "accepted":
      return ACK;
    // AMQP says that such a message was not acted on.
    case "released":
      return { action: "return" };
    case "modified":
      if (state.optional(1, "boolean")) return { action: "reject", reason: "undeliverable-here" };
      return { action: state.optional(0, "boolean") ? "release" : "return" };
    case "rejected": {
      const error = state.fields(0);
      const reason = error?.optional(1, "string") || error?.optional(0, "symbol");
      return { action: "reject", reason: reason?.slice(0, MAX_REASON_CHARACTERS) };
    }
    default:
      return undefined;
  }
}

/** What a client that waits for the server to settle is told. A settlement that came too late is a failed delivery. */
export function confirmationOf({ action }: Settlement, wasInTime: boolean): Value {
  if (!wasInTime || action === "release") return composite("modified", [boolean(true)]);
  return composite(action === "ack" ? "accepted" : action === "reject" ? "rejected" : "released");
}
