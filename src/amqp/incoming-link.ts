import { NEEDS } from "../auth/required-permissions.ts";
import { BatchWait } from "../base/batch-wait.ts";
import { BucketlogError, hasCode, overloaded } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import type { NewRecord } from "../produce/request.ts";
import { FRAME_OVERHEAD_BYTES } from "../sockets/framed-socket.ts";
import { IncompleteBytes } from "../sockets/input-budget.ts";
import { type Topic, topicNotFound } from "../topics/topic.ts";
import { topicOf } from "./addresses.ts";
import { AmqpError, notAllowed, notSupported } from "./errors.ts";
import { errorValueOf, Link } from "./link.ts";
import { recordOf } from "./message-to-record.ts";
import type { Fields } from "./read-values.ts";
import { plus } from "./session-flow.ts";
import { boolean, composite, uint, type Value } from "./types.ts";

/** How many messages a client may have unanswered on one link. */
const CREDIT = 2000;
const ACCEPTED = composite("accepted");

interface Sent {
  deliveryId: number;
  /** The client wants no outcome. */
  isSettled: boolean;
  message: Buffer;
}

type Refusal = BucketlogError | AmqpError;

/** A client's sender. Its messages are stored in order: those that come during one write share the next. */
export class IncomingLink extends Link {
  private topic = "";
  private deliveryCount = this.attach.optional(9, "uint") ?? 0;
  private readonly settlesSecond = this.attach.optional(4, "ubyte") === 1;
  private credit = 0;
  private current: Omit<Sent, "message"> | undefined;
  private readonly incomplete = new IncompleteBytes(this.peer.connections.budget, (reason) =>
    this.fail(overloaded(reason)),
  );
  private waiting: Sent[] = [];
  private lastUnanswered = 0;
  private readonly batchWait = new BatchWait(this.peer.bucketlog.context.runtime);
  private storing: Promise<void> | undefined;

  onFlow(flow: Fields): void {
    if (flow.optional(9, "boolean") && this.isAttached && !this.stopping.signal.aborted) this.sendFlow();
  }

  onTransfer(transfer: Fields, payload: Buffer): void {
    const { incomplete, peer } = this;
    // The client may not have seen the detach yet.
    if (this.stopping.signal.aborted) return;
    if (transfer.any(7)?.descriptor === "transactional-state") {
      this.fail(notSupported("Transactions"));
      return;
    }
    if (!this.current) {
      if (this.credit-- <= 0) {
        this.fail(new AmqpError("amqp:link:transfer-limit-exceeded", "A message was sent without credit."));
        return;
      }
      this.deliveryCount = plus(this.deliveryCount, 1);
      if (transfer.optional(3, "uint")) {
        this.fail(notSupported("Message formats other than AMQP's own"));
        return;
      }
      this.current = { deliveryId: transfer.required(1, "uint"), isSettled: false };
    } else if ((transfer.optional(1, "uint") ?? this.current.deliveryId) !== this.current.deliveryId) {
      throw notAllowed("A message was begun before the last one on its link had ended");
    }
    const { current } = this;
    current.isSettled ||= transfer.optional(4, "boolean") === true;
    if (incomplete.length + payload.length > peer.maxMessageBytes) {
      this.fail(new AmqpError("amqp:link:message-size-exceeded", `A message may have ${peer.maxMessageBytes} bytes.`));
      return;
    }

    const [hasMore, isAborted] = [transfer.optional(5, "boolean"), transfer.optional(9, "boolean")];
    if (hasMore || incomplete.length > 0) incomplete.add(payload);
    if (hasMore && !isAborted) return;
    this.current = undefined;
    const message = incomplete.length > 0 ? incomplete.take() : payload;
    if (!isAborted) {
      this.waiting.push({ message, ...current });
      peer.socket.addWaiting(message.length + FRAME_OVERHEAD_BYTES);
    }
    this.storing ??= this.storeWaiting();
    this.batchWait.check();
  }

  protected async check(): Promise<void> {
    this.topic = topicOf(this.attach.fields(6));
    this.requireAccess();
    await this.findTopic();
  }

  protected requireAccess(): void {
    this.peer.login.grants.require(...NEEDS.writeTopic, this.topic);
  }

  protected onAttached(): void {
    this.credit = CREDIT;
    this.sendFlow();
  }

  protected async finish(): Promise<void> {
    this.incomplete.take();
    await this.storing;
  }

  private sendFlow(): void {
    this.session.sendFlow([uint(this.handle), uint(this.deliveryCount), uint(this.credit)]);
  }

  private async findTopic(): Promise<Topic> {
    const { bucketlog, login } = this.peer;
    const { topics, producer } = bucketlog;
    const topic = await topics.lookUp(this.topic);
    if (topic) return topic;
    if (!producer.autoCreateTopics || !login.grants.allow(...NEEDS.createTopic, this.topic))
      throw topicNotFound(this.topic);
    return topics.ensure({ name: this.topic });
  }

  private async storeWaiting(): Promise<void> {
    const { socket } = this.peer;
    let hasFailed = false;
    do {
      await this.batchWait.until(() => this.waiting.length >= this.lastUnanswered);
      const sent = this.waiting.splice(0);
      try {
        if (!hasFailed) this.answer(sent, await this.store(sent));
      } catch (error) {
        // They stay unsettled, which tells the client that they may or may not be stored. Later ones must not overtake them.
        hasFailed = true;
        this.fail(error);
      }
      socket.addWaiting(-sum(sent, ({ message }) => message.length + FRAME_OVERHEAD_BYTES));
      this.lastUnanswered = sent.length + this.waiting.length;
      this.topUpCredit();
    } while (this.waiting.length > 0);
    this.storing = undefined;
  }

  private topUpCredit(): void {
    const credit = CREDIT - this.waiting.length;
    if (this.stopping.signal.aborted || credit - this.credit < CREDIT / 4) return;
    this.credit = credit;
    this.sendFlow();
  }

  /** For each message, its refusal if it has one. A refused message is certain not to have been stored. */
  private async store(sent: readonly Sent[]): Promise<(Refusal | undefined)[]> {
    const { bucketlog, login, writer } = this.peer;
    if (!login.isCurrent) await login.confirm();
    this.requireAccess();
    const topic = await this.findTopic();
    const nowMs = bucketlog.context.runtime.nowMs();
    const results: (NewRecord | Refusal)[] = [];
    for (const { message } of sent) {
      const record = recordOrRefusalOf(message, nowMs);
      const refusal = isRecord(record) ? writer.refusalOf(topic, record) : record;
      results.push((refusal instanceof Promise ? await refusal : refusal) ?? record);
    }
    const records = results.filter(isRecord);
    let failure: Refusal | undefined;
    try {
      if (records.length > 0) await writer.write(topic, records, this);
    } catch (error) {
      if (!(error instanceof BucketlogError) || hasCode(error, "outcome_unknown")) throw error;
      failure = error;
    }
    return results.map((result) => (isRecord(result) ? failure : result));
  }

  /** Consecutive messages that are accepted share a frame. */
  private answer(sent: readonly Sent[], refusals: readonly (Refusal | undefined)[]): void {
    const { counts } = this.peer.connections;
    let first: number | undefined;
    for (const [index, { deliveryId, isSettled }] of sent.entries()) {
      const [refusal, next] = [refusals[index], sent[index + 1]];
      counts[refusal ? "refused" : "stored"]++;
      // Closing the link is the only way to tell a client that wants no outcomes.
      if (isSettled && refusal) this.fail(refusal);
      if (isSettled) continue;
      first ??= deliveryId;
      if (!refusal && next?.deliveryId === deliveryId + 1 && !next.isSettled && !refusals[index + 1]) continue;
      const outcome: Value = refusal ? composite("rejected", [errorValueOf(refusal, this.peer)]) : ACCEPTED;
      this.session.reply(
        composite("disposition", [boolean(true), uint(first), uint(deliveryId), boolean(!this.settlesSecond), outcome]),
      );
      first = undefined;
    }
  }
}

function recordOrRefusalOf(message: Buffer, nowMs: number): NewRecord | Refusal {
  try {
    return recordOf(message, nowMs);
  } catch (error) {
    if (error instanceof AmqpError) return error;
    throw error;
  }
}

function isRecord(result: NewRecord | Refusal): result is NewRecord {
  return !(result instanceof Error);
}
