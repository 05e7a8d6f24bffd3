import type { Login } from "../auth/logins.ts";
import { NEEDS } from "../auth/required-permissions.ts";
import { EVERYTHING } from "../auth/permissions.ts";
import { hasCode } from "../base/errors.ts";
import { filterCovers } from "../base/mqtt-names.ts";
import { warnOf } from "../base/repeat.ts";
import { isRecent, sleep } from "../base/runtime.ts";
import { SECOND_MS, sum } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { HeldMessages } from "../queues/held-messages.ts";
import type { Delivered } from "../queues/receiver.ts";
import { mayReceive } from "./access.ts";
import type { Queued } from "./delivery-queue.ts";
import { messageOf, nameOf, type Qos } from "./message.ts";
import type { PubSubServices } from "./services.ts";
import { parseFilter, queueNameOf, SHARE_TIMEOUT_MS, type Shares, type StoredShare } from "./shares.ts";
import type { SubscriptionOptions } from "./stored-session.ts";

const MAX_RECEIVED = 1000;
const WAIT_MS = 20 * SECOND_MS;
/** A message for which no member here has room goes back after this long, for the members on other servers. */
const KEEP_MS = SECOND_MS;

export interface ShareMember {
  sessionId: string;
  login: Login;
  subscription: SubscriptionOptions;
  outbox: { readonly freeSlots: number; readonly onRoom: Set<() => void>; enqueue(queued: Queued): void };
}

/** A server's readers of shared subscriptions: one for each that has members here, and each routed topic. */
export class ShareReaders {
  private readonly byFilter = new Map<string, ShareReader[]>();

  constructor(
    private readonly services: PubSubServices,
    private readonly shares: Shares,
  ) {}

  add(share: StoredShare, member: ShareMember): void {
    const { services, shares } = this;
    const readers =
      this.byFilter.get(share.filter) ??
      services.routes.topics.map((topic) => new ShareReader(services, shares, share, topic));
    this.byFilter.set(share.filter, readers);
    for (const reader of readers) reader.add(member);
  }

  delete(filter: string, member: ShareMember): void {
    const stillUsed = this.byFilter.get(filter)?.filter((reader) => reader.delete(member));
    if (stillUsed?.length === 0) this.byFilter.delete(filter);
  }
}

/** Receives from one of a share's queues, and deals the matching messages to the members on this server in turn. */
class ShareReader {
  /** The one whose turn it is comes first. */
  private readonly members = new Set<ShareMember>();
  private readonly stopping = new AbortController();
  private readonly parsed: ReturnType<typeof parseFilter>;
  private held: HeldMessages;
  private waitForRoom: TimeLimit | undefined;
  private readonly onRoom = (): void => this.waitForRoom?.end();
  private lastUnmatched = 0;

  constructor(
    private readonly services: PubSubServices,
    private readonly shares: Shares,
    private readonly share: StoredShare,
    private readonly topic: string,
  ) {
    this.parsed = parseFilter(share.filter);
    this.held = new HeldMessages(services, queueNameOf(share, topic), SHARE_TIMEOUT_MS);
    services.context.background.run(`Reading ${quote(share.filter)}`, this.run(), { isOpenEnded: true });
  }

  add(member: ShareMember): void {
    this.members.add(member);
    member.outbox.onRoom.add(this.onRoom);
    this.onRoom();
  }

  /** False once it has no members, and has stopped. */
  delete(member: ShareMember): boolean {
    this.members.delete(member);
    member.outbox.onRoom.delete(this.onRoom);
    if (this.members.size === 0) this.stopping.abort();
    return this.members.size > 0;
  }

  private async run(): Promise<void> {
    const { context, tuning } = this.services;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      try {
        const freeSlots = sum(this.members, (member) => this.freeSlotsOf(member));
        await (freeSlots > 0 ? this.receive(freeSlots) : this.roomOrTimeout());
      } catch (error) {
        const warn = warnOf(context, `Reading ${quote(this.share.filter)}`);
        if (hasCode(error, "queue_not_found")) await this.joinAgain().catch(warn);
        else warn(error);
        await sleep(context.runtime, tuning.retryMs, signal);
      }
    }
  }

  private async receive(freeSlots: number): Promise<void> {
    const { context, tuning, answerBudget } = this.services;
    const { held } = this;
    const reservation = answerBudget.newReservation();
    // The queue has all of the topic's records, so it takes more while many of them do not match.
    const maxMessages = Math.min(MAX_RECEIVED, freeSlots + 2 * this.lastUnmatched);
    const request = {
      maxMessages,
      maxBytes: tuning.page.sizeBytes,
      waitMs: WAIT_MS,
      signal: this.stopping.signal,
      reservation,
    };
    const received = await held.receive(request, EVERYTHING).finally(() => reservation.release());
    const receivedAtMs = context.runtime.nowMs();
    this.lastUnmatched = 0;
    for (const delivered of received) {
      const name = nameOf(delivered.record);
      if (name === undefined || !filterCovers(this.parsed.filter, name)) {
        this.lastUnmatched++;
        void held.settle(delivered.receipt, { action: "ack" });
        continue;
      }
      let member: ShareMember | undefined;
      while (
        !(member = this.nextWithRoom()) &&
        this.members.size > 0 &&
        isRecent(context.runtime, receivedAtMs, KEEP_MS)
      )
        await this.roomOrTimeout();
      if (member) member.outbox.enqueue(queuedFor(member, delivered, name, held));
      else void held.settle(delivered.receipt, { action: "return" });
    }
  }

  private nextWithRoom(): ShareMember | undefined {
    for (const member of this.members) {
      if (this.freeSlotsOf(member) === 0) continue;
      this.members.delete(member);
      this.members.add(member);
      return member;
    }
    return undefined;
  }

  private freeSlotsOf({ login: { grants }, outbox }: ShareMember): number {
    const { filter, shareName } = this.parsed;
    return grants.allow(...NEEDS.joinGroup, shareName) && mayReceive(grants, this.topic, filter) ? outbox.freeSlots : 0;
  }

  private roomOrTimeout(): Promise<void> {
    return (this.waitForRoom = new TimeLimit(this.services.context.runtime, KEEP_MS, this.stopping.signal)).ended;
  }

  /** An operator has deleted the queue, or a server that had frozen has ended the share. */
  private async joinAgain(): Promise<void> {
    const { routes, tuning } = this.services;
    const sessionIds = Array.from(this.members, ({ sessionId }) => sessionId);
    if (sessionIds.length === 0) return;
    const share = await this.shares.join(this.share.filter, sessionIds, routes.topics, tuning.maxShares);
    this.held = new HeldMessages(this.services, queueNameOf(share, this.topic), SHARE_TIMEOUT_MS);
  }
}

function queuedFor({ subscription }: ShareMember, delivered: Delivered, name: string, held: HeldMessages): Queued {
  const { record, topic, partition, receipt } = delivered;
  // Its place is never saved, so it needs no topic id.
  const message = messageOf(record, name, { topic, topicId: "", partition });
  return {
    message,
    qos: Math.min(message.qos, subscription.qos) as Qos,
    retain: subscription.retainAsPublished && message.retain,
    subscriptionIds: subscription.id === undefined ? [] : [subscription.id],
    settle: (settlement) => held.settle(receipt, settlement),
  };
}
