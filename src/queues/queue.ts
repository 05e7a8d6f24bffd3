import { BucketlogError } from "../base/errors.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import type { LogReader } from "../fetch/log-reader.ts";
import { sourceKeyOf, wakeDispatcher } from "../journal/claims.ts";
import { type DirectoryEntry, JournalClosed } from "../journal/directory.ts";
import type { Journal } from "../journal/journal.ts";
import { type Arrival, overtaken, refuseIfOvertaken, refuseIfTooOld } from "../journal/late-requests.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { Producer } from "../produce/producer.ts";
import type { Context } from "../storage/context.ts";
import type { Topics } from "../topics/topics.ts";
import type { QueueCommand, QueueOutcome } from "./commands.ts";
import { settingsFingerprint } from "./machine.ts";
import type { QueueSettings } from "./settings.ts";
import type { QueueState } from "./state.ts";
import type { QueueTuning } from "./tuning.ts";

export type QueueJournal = Journal<QueueState, QueueCommand, QueueOutcome>;

export interface QueueServices {
  context: Context;
  topics: Topics;
  lanes: Lanes;
  reader: LogReader;
  producer: Producer;
  tuning: QueueTuning;
}

/** One queue's journal. No process owns it. */
export class Queue {
  constructor(
    readonly services: QueueServices,
    readonly entry: DirectoryEntry,
    readonly journal: QueueJournal,
  ) {}

  /** The state changes in place, and may be replaced, so copy what you need before the next `await`. */
  get state(): QueueState {
    if (this.journal.state.closed) throw new JournalClosed();
    return this.journal.state;
  }

  get settings(): QueueSettings {
    const { settings } = this.state;
    if (!settings) throw queueNotFound(this.entry.name);
    return settings;
  }

  nowMs(): number {
    return this.services.context.runtime.nowMs();
  }

  async append(command: QueueCommand): Promise<QueueOutcome> {
    const outcome = this.checked(await this.journal.append(command));
    const mayGiveDispatcherWork =
      (command.kind === STORED.addSource && command.until) ||
      outcome.isRedriven === true ||
      (command.kind === "settle" && command.action === "release");
    if (mayGiveDispatcherWork && this.journal.state.dispatch?.status)
      await wakeDispatcher(this.services.context, sourceKeyOf("queue", this.entry.name));
    return outcome;
  }

  /** For a dispatcher, whose commands share an entry and wake nobody. */
  async appendAll(commands: readonly QueueCommand[]): Promise<QueueOutcome[]> {
    return (await this.journal.appendAll(commands)).map((outcome) => this.checked(outcome));
  }

  /** Changes or deletes the queue. If the request is late, throws `request_expired` and changes nothing. */
  async appendIfCurrent(
    command: Extract<QueueCommand, { kind: "configure" | "close" }>,
    request: Arrival,
  ): Promise<QueueOutcome> {
    const { runtime, format } = this.services.context;
    refuseIfTooOld(runtime, request);
    if (this.state.settings)
      refuseIfOvertaken(runtime, request, [{ arrivalMs: this.state.configuredAtMs ?? this.entry.createdAtMs }]);
    const basis = { arrivalMs: request.arrivalMs, fingerprint: settingsFingerprint(this.state) };
    return this.append((await format.allows(2)) ? { ...command, basis } : command);
  }

  warn(predicate: string): void {
    this.services.context.observer.warn(`Queue ${quote(this.entry.name)} ${predicate}`);
  }

  private checked(outcome: QueueOutcome): QueueOutcome {
    if (outcome.kind === "closed") throw new JournalClosed();
    if (outcome.kind === "late") throw overtaken();
    if (outcome.lost)
      this.warn(`has lost ${outcome.lost} of its messages, whose records were removed before delivery.`);
    return outcome;
  }
}

export function deadLettersUnwritten(name: string): BucketlogError {
  return new BucketlogError("overloaded", `Queue ${quote(name)} still has dead letters to write. Try again.`);
}

export function queueNotFound(name: string): BucketlogError {
  return new BucketlogError("queue_not_found", `There is no queue ${quote(name)}. Check the name, or create it.`);
}
