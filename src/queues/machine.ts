import { isDeepStrictEqual } from "node:util";
import { STORED } from "../base/stored-names.ts";
import { applyClaimCommand, isClaimCommand, SUBSCRIPTION_LEVEL } from "../journal/claims.ts";
import { type Basis, fingerprintOf } from "../journal/late-requests.ts";
import type { Machine, Origin } from "../journal/machine.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { KAFKA_GROUPS_LEVEL, SINGLE_REDRIVE_LEVEL } from "../storage/cluster-format.ts";
import { applyReceive, applySettle, type ConfiguredState, timeOutMessages } from "./apply-deliveries.ts";
import { applyLoad, applyRedrive, applyReset, applyScan, applySpill, prune } from "./apply-priority-bands.ts";
import { DONE, LATE, MAX_SOURCES, type NewSource, type QueueCommand, type QueueOutcome, REFUSED } from "./commands.ts";
import { emptyQueue, type Offsets, type QueueState, restoreQueue, snapshotQueue } from "./state.ts";

const CLOSED: QueueOutcome = { kind: "closed" };

export const queueMachine: Machine<QueueState, QueueCommand, QueueOutcome> = {
  level: SINGLE_REDRIVE_LEVEL,
  levelOf(command) {
    if (command.kind === "redrive" || command.kind === "expire-dead") return SINGLE_REDRIVE_LEVEL;
    if (isForShareGroups(command)) return KAFKA_GROUPS_LEVEL;
    if (command.kind === "scan" && command.parts.some(([, , , , lostBelow]) => lostBelow !== undefined))
      return TRANSACTION_LEVEL;
    if (isClaimCommand(command) || "claimId" in command) return SUBSCRIPTION_LEVEL;
    return "basis" in command && command.basis ? 2 : 1;
  },
  initial: emptyQueue,
  snapshot: snapshotQueue,
  restore: restoreQueue,
  oldestEntryInUse: () => undefined,
  finalOutcome: (state) => (state.closed ? CLOSED : undefined),

  apply(state, command, origin) {
    if (state.closed) return CLOSED;
    if (!isConfigured(state)) {
      if (command.kind !== "configure") return REFUSED;
      state.settings = command.settings;
      state.configuredAtMs = command.basis?.arrivalMs;
      if (command.shareGroup !== undefined) state.shareGroup = command.shareGroup;
      state.sources.push({
        ...command.source,
        number: ++state.serial,
        scanned: { ...command.from },
        starts: {},
        wholeFrom: command.ends,
      });
      return { kind: "created" };
    }
    const { totals } = state;
    const lostBefore = totals.lost;
    timeOutMessages(state, origin);
    const outcome = applyConfigured(state, command, origin);
    return totals.lost > lostBefore ? { ...outcome, lost: totals.lost - lostBefore } : outcome;
  },
};

/** The fingerprint in the basis of `configure` and `close`. It is part of the stored format. */
export function settingsFingerprint({ settings, configuredAtMs }: QueueState): string {
  return fingerprintOf([settings, configuredAtMs]);
}

function isForShareGroups(command: QueueCommand): boolean {
  if (command.kind === "configure") return command.shareGroup !== undefined;
  if (command.kind === "settle") return command.runs !== undefined;
  if (command.kind === "scan") return command.resetAt !== undefined;
  return command.kind === "reset" || (command.kind === STORED.receive && command.filter !== undefined);
}

function isLate(state: QueueState, basis: Basis | undefined): boolean {
  return basis !== undefined && basis.fingerprint !== settingsFingerprint(state);
}

function isConfigured(state: QueueState): state is ConfiguredState {
  return state.settings !== undefined;
}

function applyConfigured(state: ConfiguredState, command: QueueCommand, origin: Origin): QueueOutcome {
  if (isClaimCommand(command)) return applyClaimCommand(state, command) ? DONE : REFUSED;
  switch (command.kind) {
    case "configure":
      if (command.settings.topic !== state.settings.topic || command.shareGroup !== undefined) return REFUSED;
      if (isLate(state, command.basis)) return isDeepStrictEqual(command.settings, state.settings) ? DONE : LATE;
      state.settings = command.settings;
      state.configuredAtMs = command.basis?.arrivalMs;
      return DONE;
    case STORED.addSource:
      return addSource(state, command.source, command.until);
    case "redrive": {
      if (addSource(state, command.source, {}) === REFUSED) return REFUSED;
      const source = state.sources.find(({ id }) => id === command.source.id);
      return source ? applyRedrive(state, source, command, origin) : REFUSED;
    }
    case "expire-dead": {
      const goneCount = Math.max(0, command.dead - state.totals.redriven);
      state.totals.redriven += goneCount;
      state.totals.expired += goneCount;
      return DONE;
    }
    case "forget":
      state.sources = state.sources.filter(({ number }) => number !== command.source);
      prune(state, origin.timeMs);
      return DONE;
    case "scan":
      return applyScan(state, command, origin);
    case "reset":
      return applyReset(state, command);
    case "spill":
      return applySpill(state, command);
    case "load":
      return applyLoad(state, command, origin);
    case "fence":
      if (command.revision === state.revision) state.revision++;
      return DONE;
    case STORED.receive:
      if (command.claimId !== undefined && command.claimId !== state.dispatch?.claim?.id) return REFUSED;
      return applyReceive(state, command, origin);
    case "settle":
      return applySettle(state, command, origin);
    case "tick":
      prune(state, origin.timeMs);
      return DONE;
    case "plan":
      if (command.planNumber !== state.planNumber) return REFUSED;
      state.plan = command.plan;
      state.planNumber++;
      return DONE;
    case STORED.deadLettersWritten:
      if (command.planNumber !== state.planNumber) return REFUSED;
      state.awaitingDeadLetter.splice(0, command.count);
      state.plan = undefined;
      state.planNumber++;
      return DONE;
    case "close":
      if (isLate(state, command.basis)) return LATE;
      if (state.awaitingDeadLetter.length > 0) return REFUSED;
      Object.assign(state, emptyQueue(), { closed: true, plan: undefined });
      delete state.dispatch;
      delete state.shareGroup;
      return DONE;
  }
}

function addSource(state: QueueState, named: NewSource, until: Offsets | undefined): QueueOutcome {
  let source = state.sources.find(({ name }) => name === named.name);
  if (source ? source.id !== named.id : until && state.sources.filter((one) => one.until).length >= MAX_SOURCES)
    return REFUSED;
  if (!source) state.sources.push((source = { ...named, number: ++state.serial, scanned: {}, starts: {} }));
  if (!until) return DONE;
  const bounds = (source.until ??= {});
  for (const [partition, offset] of Object.entries(until))
    bounds[+partition] = Math.max(bounds[+partition] ?? 0, offset);
  return DONE;
}
