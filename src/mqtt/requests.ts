import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Published } from "../pubsub/inbox.ts";
import type { SubscriptionRequest } from "../pubsub/session-subscriptions.ts";
import type { Session } from "../pubsub/session.ts";
import type { Connections } from "../sockets/connections.ts";
import type { FramedSocket } from "../sockets/framed-socket.ts";
import type { Packet } from "./decode.ts";
import type { PacketEncoder } from "./encode.ts";
import { REASON, reasonOf } from "./errors.ts";
import type { Version } from "./fields.ts";

/**
 * Answers the packets that wait for storage. A failure of storage is thrown, and closes the connection: a client sends
 * again what was not acknowledged, but would give up on a message that was answered with an error.
 */
export class Requests {
  constructor(
    private readonly session: Session,
    private readonly version: Version,
    private readonly encoder: PacketEncoder,
    private readonly socket: FramedSocket,
    private readonly connections: Connections,
  ) {}

  /** Takes one packet, or any number of PUBLISH and PUBREL. */
  handle(packets: readonly Packet[]): Promise<void> {
    const { connections } = this;
    const first = packets[0];
    if (first?.type === "subscribe")
      return connections.timed("subscribe", () => this.subscribe(first.packetId, first.requests));
    if (first?.type === "unsubscribe")
      return connections.timed("unsubscribe", () => this.unsubscribe(first.packetId, first.filters));
    const messages = packets.filter((packet) => packet.type === "publish");
    if (messages.length === packets.length) return this.publish(messages);
    const released = packets.flatMap((packet) => (packet.type === "pubrel" ? [packet.packetId] : []));
    return this.publish(messages).then(() => this.release(released));
  }

  private async publish(messages: readonly Published[]): Promise<void> {
    const { encoder, socket } = this;
    const { counts } = this.connections;
    // An acknowledgement without a reason code would say that the message is stored.
    const canRefuse = ({ qos }: Published): boolean => this.version === 5 && qos > 0;
    const refusals = await this.session.inbox.publish(messages, canRefuse);
    let index = 0;
    for (const message of messages) {
      const refusal = refusals[index++];
      counts[refusal ? "refused" : "stored"]++;
      if (refusal && !canRefuse(message))
        throw new BucketlogError(refusal.code, `Its message to ${quote(message.name)} is refused. ${refusal.message}`);
      if (message.qos === 0) continue;
      const type = message.qos === 1 ? "puback" : "pubrec";
      socket.reply(encoder.acknowledgement(type, message.packetId, refusal && reasonOf(refusal), refusal?.message));
    }
  }

  private async release(packetIds: number[]): Promise<void> {
    const wereKnown = await this.session.inbox.release(packetIds);
    for (const [index, packetId] of packetIds.entries())
      this.socket.reply(
        this.encoder.acknowledgement("pubcomp", packetId, wereKnown[index] ? "success" : "packetIdNotFound"),
      );
  }

  private async subscribe(packetId: number, requests: readonly SubscriptionRequest[]): Promise<void> {
    const { outbox, subscriptions } = this.session;
    outbox.pause();
    const results = await subscriptions.subscribe(requests);
    const codes = results.map((result) =>
      typeof result === "number"
        ? result
        : REASON[result.code === "invalid_request" ? "invalidFilter" : reasonOf(result)],
    );
    const refusal = results.find((result) => typeof result !== "number");
    if (refusal)
      this.connections.warn(
        `Refused a subscription of MQTT client ${quote(this.session.clientId)}: ${refusal.message}`,
      );
    this.socket.reply(this.encoder.suback(packetId, codes, refusal?.message));
    outbox.resume();
  }

  private async unsubscribe(packetId: number, filters: readonly string[]): Promise<void> {
    const existed = await this.session.subscriptions.unsubscribe(filters);
    this.socket.reply(
      this.encoder.unsuback(
        packetId,
        existed.map((was) => (was ? REASON.success : REASON.noSubscriptionExisted)),
      ),
    );
  }
}
