// The packets that the server sends.
import { NO_BYTES } from "../base/envelope.ts";
import { SECOND_MS, totalLength } from "../base/sizes.ts";
import { escapeControls } from "../base/text.ts";
import type { Queued } from "../pubsub/delivery-queue.ts";
import type { StoredMessage } from "../pubsub/message.ts";
import { type Reason, REASON, RETURN_CODES } from "./errors.ts";
import { encodeField, encodeProperties, PACKET, type Properties, type Version } from "./fields.ts";

const MAX_REASON_CHARACTERS = 1000;
export const PINGRESP = Buffer.of(PACKET.pingresp << 4, 0);

/** The parts of a PUBLISH that are the same for every subscriber. */
const SHARED_PARTS = new WeakMap<StoredMessage, { name: Buffer; properties?: Buffer }>();

/** Encodes for one client, within its limits. */
export class PacketEncoder {
  constructor(
    private readonly version: Version,
    private readonly client = { maxPacketBytes: Infinity, wantsReasonStrings: true },
  ) {}

  connack(isResumed: boolean, properties: Properties): Buffer {
    return this.packet(PACKET.connack << 4, Buffer.of(Number(isResumed), 0), properties);
  }

  /** Undefined if this version has no way to say it. */
  refusedConnack(reason: Reason, detail: string): Buffer | undefined {
    const code = this.version === 5 ? REASON[reason] : RETURN_CODES[reason];
    return code === undefined ? undefined : this.withDetail(PACKET.connack << 4, Buffer.of(0, code), detail);
  }

  disconnect(reason: Reason, detail: string): Buffer | undefined {
    return this.version === 5 ? this.withDetail(PACKET.disconnect << 4, Buffer.of(REASON[reason]), detail) : undefined;
  }

  acknowledgement(
    type: "puback" | "pubrec" | "pubrel" | "pubcomp",
    packetId: number,
    reason: Reason = "success",
    detail?: string,
  ): Buffer {
    const first = (PACKET[type] << 4) | (type === "pubrel" ? 2 : 0);
    if (reason !== "success" && this.version === 5)
      return this.withDetail(first, Buffer.of(packetId >> 8, packetId, REASON[reason]), this.ifWanted(detail));
    const packet = Buffer.allocUnsafe(4);
    packet.writeUInt32BE(first * 2 ** 24 + (2 << 16) + packetId);
    return packet;
  }

  /** Each code is a granted QoS, or a refusal's reason. */
  suback(packetId: number, codes: readonly number[], detail: string | undefined): Buffer {
    const known = this.version === 5 ? codes : codes.map((code) => Math.min(code, REASON.unspecified));
    return this.withDetail(PACKET.suback << 4, encodeField.uint16(packetId), this.ifWanted(detail), Buffer.from(known));
  }

  unsuback(packetId: number, codes: readonly number[]): Buffer {
    return this.packet(
      PACKET.unsuback << 4,
      encodeField.uint16(packetId),
      {},
      Buffer.from(this.version === 5 ? codes : []),
    );
  }

  /** The start of a PUBLISH, which the payload must follow. */
  publishHeader(queued: Queued, packetId: number, isDuplicate: boolean, nowMs: number): Buffer {
    const { message, qos, retain } = queued;
    const shared = SHARED_PARTS.get(message) ?? { name: encodeField.string(message.name) };
    SHARED_PARTS.set(message, shared);
    const parts = qos === 0 ? [shared.name] : [shared.name, encodeField.uint16(packetId)];
    if (this.version === 5) {
      const properties = [(shared.properties ??= propertiesOf(message)), ...ownPropertiesOf(queued, nowMs)];
      parts.push(encodeField.varint(totalLength(properties)), ...properties);
    }
    const first = (PACKET.publish << 4) | (Number(isDuplicate) << 3) | (qos << 1) | Number(retain);
    return Buffer.concat([Buffer.of(first), encodeField.varint(totalLength(parts) + message.payload.length), ...parts]);
  }

  private ifWanted(detail: string | undefined): string | undefined {
    return this.client.wantsReasonStrings ? detail : undefined;
  }

  private withDetail(first: number, before: Buffer, detail: string | undefined, after = NO_BYTES): Buffer {
    const reasonString = detail && escapeControls(detail).replaceAll("\t", " ").slice(0, MAX_REASON_CHARACTERS);
    const packet = this.packet(first, before, { reasonString }, after);
    return packet.length <= this.client.maxPacketBytes ? packet : this.packet(first, before, {}, after);
  }

  private packet(first: number, before: Buffer, properties: Properties, after = NO_BYTES): Buffer {
    const encoded = encodeProperties(properties);
    const parts = this.version === 5 ? [before, encodeField.varint(encoded.length), encoded, after] : [before, after];
    return Buffer.concat([Buffer.of(first), encodeField.varint(totalLength(parts)), ...parts]);
  }
}

function propertiesOf({ properties }: StoredMessage): Buffer {
  const { isText, contentType, responseTopic, correlationData, userProperties: user } = properties;
  return encodeProperties({ payloadFormat: isText ? 1 : undefined, contentType, responseTopic, correlationData, user });
}

function ownPropertiesOf({ message: { expiresAtMs }, subscriptionIds }: Queued, nowMs: number): Buffer[] {
  const parts = subscriptionIds.map((subscriptionId) => encodeProperties({ subscriptionId }));
  if (expiresAtMs === Infinity) return parts;
  const messageExpiry = Math.min(0xffff_ffff, Math.max(1, Math.ceil((expiresAtMs - nowMs) / SECOND_MS)));
  return [...parts, encodeProperties({ messageExpiry })];
}
