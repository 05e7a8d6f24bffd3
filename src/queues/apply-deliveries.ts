import type { STORED } from "../base/stored-names.ts";
import type { Origin } from "../journal/machine.ts";
import { bandOf, enqueue, keepDeliverable } from "./apply-priority-bands.ts";
import { LATE, MAX_IN_FLIGHT, type QueueCommand, type QueueOutcome, type SettleCommand } from "./commands.ts";
import { canReceive, dueSpillOf, spanTestOf } from "./ready-messages.ts";
import { cutBefore, NEVER } from "./spans.ts";
import { bandNumberOf, type DeadMessage, type DeadReason, type InFlight, type QueueState } from "./state.ts";

/** Beyond this many doublings, any backoff is at its cap. */
const MAX_DOUBLINGS = 40;

export type ConfiguredState = QueueState & Required<Pick<QueueState, "settings">>;

/** The messages are chosen here, inside `apply`, so that receives from many processes never conflict. */
export function applyReceive(
  state: ConfiguredState,
  { maxMessages, maxBytes, visibilityTimeoutMs, filter }: Extract<QueueCommand, { kind: typeof STORED.receive }>,
  { timeMs }: Origin,
): QueueOutcome {
  const room = Math.min(maxMessages, MAX_IN_FLIGHT - state.inFlight.size - state.awaitingDeadLetter.length);
  const untilMs = timeMs + (visibilityTimeoutMs ?? state.settings.visibilityTimeoutMs);
  const received: InFlight[] = [];
  let receivedBytes = 0;
  const isWanted = spanTestOf(state, filter);
  for (const band of state.bands) {
    // Kafka's clients sort what they fetch by offset, which would hide the priorities.
    if (filter && band.priority < (received[0]?.priority ?? 0)) break;
    const spill = dueSpillOf(band, timeMs);
    for (let index = 0, span; (span = band.hot[index]) && canReceive(band, span, spill, timeMs);) {
      if (!isWanted(span)) {
        index++;
        continue;
      }
      if (!keepDeliverable(state, band, span, timeMs)) {
        band.hot.splice(index, 1);
        continue;
      }
      const { source, partition, offset, expiresMs, attempts, sizeBytes } = span;
      receivedBytes += sizeBytes;
      const isFull = received.length >= room || (received.length > 0 && receivedBytes > maxBytes);
      if (isFull) return { kind: "done", received };
      const [{ priority }, serial] = [band, ++state.serial];
      const message = {
        source,
        partition,
        offset,
        expiresMs,
        sizeBytes,
        priority,
        attempts: attempts + 1,
        serial,
        untilMs,
      };
      received.push(message);
      setInFlight(state, message, untilMs);
      cutBefore(span, offset + 1);
      if (span.count === 0) band.hot.splice(index, 1);
    }
    if (spill) break;
  }
  return { kind: "done", received };
}

export function applySettle(state: ConfiguredState, settlement: SettleCommand, origin: Origin): QueueOutcome {
  const { timeMs } = origin;
  if (undoesLaterExtension(state, settlement, timeMs)) return LATE;
  const stale: number[] = [];
  const serials = [...settlement.serials];
  for (const [first, count] of settlement.runs ?? [])
    for (let serial = first; serial < first + count; serial++) serials.push(serial);
  for (const serial of serials) {
    const message = state.inFlight.get(serial);
    if (!message) {
      stale.push(serial);
      continue;
    }
    state.inFlight.delete(serial);
    switch (settlement.action) {
      case "ack":
        state.totals.acknowledged++;
        break;
      case "extend":
        message.extendedAtMs = settlement.basis?.arrivalMs;
        setInFlight(state, message, timeMs + (settlement.visibilityTimeoutMs ?? state.settings.visibilityTimeoutMs));
        break;
      case "release":
        retry(state, message, "released", timeMs + (settlement.delayMs ?? backoffOf(state, message)), origin);
        break;
      case "reject":
        markDead(state, { ...message, reason: "rejected", detail: settlement.reason });
        break;
      case "return":
        requeue(state, { ...message, attempts: message.attempts - 1 }, 0, origin);
        break;
      case "lose":
        state.totals.lost++;
    }
  }
  return { kind: "done", stale };
}

/** A worker may shorten a visibility timeout, unless that has been extended since the command was built. */
function undoesLaterExtension(state: ConfiguredState, command: SettleCommand, timeMs: number): boolean {
  if (command.action !== "extend" || !command.basis) return false;
  const { endsMs } = command.basis;
  const untilMs = timeMs + (command.visibilityTimeoutMs ?? state.settings.visibilityTimeoutMs);
  return command.serials.some((serial, index) => {
    const message = state.inFlight.get(serial);
    return message !== undefined && message.untilMs !== endsMs[index] && message.untilMs > untilMs;
  });
}

/** Ends the deliveries that have timed out. It runs before every command, so a late receipt is always stale. */
export function timeOutMessages(state: ConfiguredState, origin: Origin): void {
  if (origin.timeMs < state.nextTimeoutMs) return;
  state.nextTimeoutMs = NEVER;
  for (const message of state.inFlight.values()) {
    if (message.untilMs > origin.timeMs) {
      state.nextTimeoutMs = Math.min(state.nextTimeoutMs, message.untilMs);
      continue;
    }
    state.inFlight.delete(message.serial);
    retry(state, message, "timed_out", message.untilMs + backoffOf(state, message), origin);
  }
}

function setInFlight(state: QueueState, message: InFlight, untilMs: number): void {
  state.inFlight.set(message.serial, { ...message, untilMs });
  state.nextTimeoutMs = state.inFlight.size === 1 ? untilMs : Math.min(state.nextTimeoutMs, untilMs);
}

function backoffOf({ settings }: ConfiguredState, { attempts }: InFlight): number {
  return Math.min(settings.maxBackoffMs, settings.backoffMs * 2 ** Math.min(attempts - 1, MAX_DOUBLINGS));
}

function retry(state: ConfiguredState, message: InFlight, reason: DeadReason, dueMs: number, origin: Origin): void {
  if (message.attempts >= state.settings.maxAttempts) markDead(state, { ...message, reason });
  else requeue(state, message, dueMs, origin);
}

function requeue(state: QueueState, message: InFlight, dueMs: number, origin: Origin): void {
  const { source, partition, offset, expiresMs, attempts, sizeBytes } = message;
  const span = { rank: dueMs, source, partition, offset, count: 1, expiresMs, attempts, sizeBytes };
  enqueue(state, bandOf(state, bandNumberOf(message.priority, true)), span, origin);
}

function markDead(state: ConfiguredState, dead: DeadMessage): void {
  state.totals.dead++;
  if (state.settings.deadLetterTopic !== null) state.awaitingDeadLetter.push(dead);
}
