import type { Grants } from "../auth/permissions.ts";
import { NEEDS, trustedCaller } from "../auth/required-permissions.ts";
import { BucketlogError } from "../base/errors.ts";
import type { Directory } from "../journal/directory.ts";
import { type Arrival, refuseIfOvertaken, refuseIfTooOld } from "../journal/late-requests.ts";
import { ageOf, checkDelay, retentionMsOf } from "../produce/check-deliverable.ts";
import type { Context } from "../storage/context.ts";
import type { SettleCommand, Settlement } from "./commands.ts";
import type { OpenQueue } from "./open-queue.ts";
import { readMessages } from "./read-messages.ts";
import { serialOf } from "./receipts.ts";
import type { Received, ReceiveRequest } from "./receiver.ts";
import type { QueueSettings } from "./settings.ts";
import { type InFlight, sourceOf } from "./state.ts";

/** Serves workers' receives and settlements. Each request may reach any process. */
export class Messages {
  constructor(
    private readonly context: Context,
    private readonly directory: Directory<OpenQueue>,
  ) {}

  async receive(
    name: string,
    request: ReceiveRequest,
    { grants } = trustedCaller(this.context.runtime),
  ): Promise<Received> {
    grants.require(...NEEDS.workOnQueue, name);
    return this.directory.using(name, (queue) => {
      grants.require(...NEEDS.readTopic, queue.settings.topic);
      return queue.receiver.receive(request);
    });
  }

  /** Throws unless the caller could receive from the queue. */
  async settingsFor(name: string, grants: Grants): Promise<QueueSettings> {
    grants.require(...NEEDS.workOnQueue, name);
    const settings = await this.directory.using(name, (queue) => Promise.resolve(queue.settings));
    grants.require(...NEEDS.readTopic, settings.topic);
    return settings;
  }

  /** Throws `receipt_stale` if any receipt is stale. The others have taken effect even then. */
  async settle(
    name: string,
    receipts: readonly string[],
    settlement: Settlement,
    requester = trustedCaller(this.context.runtime),
  ): Promise<void> {
    requester.grants.require(...NEEDS.workOnQueue, name);
    return this.directory.using(name, async (queue) => {
      requester.grants.require(...NEEDS.readTopic, queue.settings.topic);
      const serials = new Map(
        receipts.map((one, index) => [one, serialOf(queue.entry, one, `receipts[${index}]`) ?? 0]),
      );
      const messages = [...new Set(serials.values())].flatMap((serial) => queue.state.inFlight.get(serial) ?? []);
      if (settlement.action === "release" && settlement.delayMs)
        await checkRelease(queue, messages, settlement.delayMs);

      const settled = new Set(messages.map(({ serial }) => serial));
      if (settled.size > 0) {
        const basis =
          settlement.action === "extend"
            ? await basisToExtend(queue, messages, requester, settlement.visibilityTimeoutMs)
            : undefined;
        const { stale = [] } = await queue.append({ kind: "settle", ...settlement, serials: [...settled], basis });
        for (const serial of stale) settled.delete(serial);
        if (settlement.action === "reject" || settlement.action === "release") await queue.deadLetters.writeIfAble();
      }
      const stale = [...serials].flatMap(([receipt, serial]) => (settled.has(serial) ? [] : [receipt]));
      if (stale.length === 0) return;
      this.context.observer.count("receipt_stale");
      const which = serials.size === 1 ? "The receipt is" : `${stale.length} of ${serials.size} receipts are`;
      const others = settled.size > 0 ? " The others have taken effect." : "";
      const detail = `${which} stale: the visibility timeout has ended, or the message has been settled.${others}`;
      throw new BucketlogError("receipt_stale", detail, { fields: { stale } });
    });
  }
}

/** Refuses a delay during which retention, counted from the record's timestamp, would remove a message's record. */
async function checkRelease(queue: OpenQueue, messages: readonly InFlight[], delayMs: number): Promise<void> {
  const { topic: name, maxAttempts } = queue.settings;
  const topic = await queue.services.topics.lookUp(name);
  if (!topic || retentionMsOf(topic) === Infinity) return;
  checkDelay(topic, delayMs, 0, "delayMs");
  // A redriven message has the dead-letter topic's retention, and a message on its last attempt will not wait.
  const waiting = messages.filter((one) => one.attempts < maxAttempts && !sourceOf(queue.state, one.source)?.until);
  if (waiting.length === 0) return;
  await queue.scanner.refreshSources();
  for (const { record } of (await readMessages(queue, waiting)).values())
    checkDelay(topic, delayMs, ageOf(record.timestamp, queue.nowMs()), "delayMs");
}

/** Throws `request_expired` rather than shorten a timeout that a later request extended. Level 1 has no basis. */
async function basisToExtend(
  queue: OpenQueue,
  messages: readonly InFlight[],
  request: Arrival,
  visibilityTimeoutMs = queue.settings.visibilityTimeoutMs,
): Promise<SettleCommand["basis"]> {
  const { runtime, format } = queue.services.context;
  const shortened = messages.filter(({ untilMs }) => untilMs > queue.nowMs() + visibilityTimeoutMs);
  if (shortened.length > 0) refuseIfTooOld(runtime, request);
  const extensions = shortened.map(({ extendedAtMs = 0 }) => ({ arrivalMs: extendedAtMs }));
  refuseIfOvertaken(runtime, request, extensions);
  const basis = { arrivalMs: request.arrivalMs, endsMs: messages.map(({ untilMs }) => untilMs) };
  return (await format.allows(2)) ? basis : undefined;
}
