// The packets that a client sends. mqtt-packet is not used: it loses the order of user properties, takes bytes that are
// not UTF-8 as text, and buffers a packet before its size can be refused.
import { problemWithName } from "../base/mqtt-names.ts";
import { sum } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Will } from "../pubsub/disconnected-sessions.ts";
import type { Published } from "../pubsub/inbox.ts";
import type { MessageProperties, Qos } from "../pubsub/message.ts";
import type { SubscriptionRequest } from "../pubsub/session-subscriptions.ts";
import { isShared } from "../pubsub/shares.ts";
import { NEVER_EXPIRES } from "../pubsub/stored-session.ts";
import { malformed, MqttError, protocolError } from "./errors.ts";
import { FieldReader, PACKET, type Properties, readVarint, stringOf, type Version } from "./fields.ts";

export const MAX_TOPIC_ALIASES = 64;
/** Aliases are kept for as long as the connection lives. */
const MAX_ALIASED_CHARACTERS = 64 * 1024;
const MAX_FILTERS_PER_PACKET = 1000;
const MAX_PACKET_BYTES = 268_435_460;
const MESSAGE_PROPERTIES = [
  "payloadFormat",
  "messageExpiry",
  "contentType",
  "responseTopic",
  "correlationData",
] as const;
const PUBLISH_PROPERTIES = [...MESSAGE_PROPERTIES, "topicAlias"] as const;
const CONNECT_PROPERTIES = [
  "sessionExpiry",
  "receiveMaximum",
  "maximumPacketSize",
  "topicAliasMaximum",
  "requestResponseInformation",
  "requestProblemInformation",
  "authenticationMethod",
  "authenticationData",
] as const;
const RETAIN_HANDLING = ["always", "if new", "never"] as const;
const NO_MESSAGE_PROPERTIES: MessageProperties = { userProperties: [] };

export interface Connect {
  type: "connect";
  clientId: string;
  cleanStart: boolean;
  keepAliveSeconds: number;
  expirySeconds: number;
  will: Will | undefined;
  /** The password, or the user name of a client that sends no password. */
  secret: string | undefined;
  receiveMaximum: number;
  maxPacketBytes: number;
  wantsReasonStrings: boolean;
}

export type Packet =
  | Connect
  | ({ type: "publish" } & Published)
  | { type: "puback" | "pubrec" | "pubcomp"; packetId: number; reasonCode: number }
  | { type: "pubrel"; packetId: number }
  | { type: "subscribe"; packetId: number; requests: SubscriptionRequest[] }
  | { type: "unsubscribe"; packetId: number; filters: string[] }
  | { type: "pingreq" }
  | { type: "disconnect"; reasonCode: number; expirySeconds: number | undefined };

/** One connection's packets. It throws an `MqttError` for any that breaks the protocol. */
export class PacketDecoder {
  /** Known once CONNECT has been read that far. */
  version: Version | undefined;
  private aliases: Map<number, string> | undefined;
  /** Most clients publish to the same name again and again. */
  private last: { raw: string; name: string } | undefined;

  /** The size of the packet that begins there, or undefined if its length has yet to come. */
  sizeOf(bytes: Buffer, start: number, maxBytes: number): number | undefined {
    if (!this.version && bytes[start] !== PACKET.connect << 4)
      throw protocolError(
        bytes[start] === 0x16
          ? "It began a TLS handshake, and this port has no certificate"
          : "The first packet must be CONNECT",
      );
    const length = readVarint(bytes, start + 1);
    const sizeBytes = length && length.end - start + length.value;
    if (sizeBytes === undefined || sizeBytes <= maxBytes) return sizeBytes;
    throw new MqttError("packetTooLarge", `A packet announces ${sizeBytes} bytes, and the limit is ${maxBytes}.`);
  }

  decode(packet: Buffer): Packet {
    const reader = new FieldReader(packet);
    const first = reader.byte();
    reader.varint();
    const [type, flags, { version }] = [first >> 4, first & 0x0f, this];
    if (!version) return this.connect(reader);
    if (type === PACKET.publish) return this.publish(reader, flags, version);
    const hasFlag = type === PACKET.pubrel || type === PACKET.subscribe || type === PACKET.unsubscribe;
    if (flags !== (hasFlag ? 2 : 0)) throw malformed("its reserved flags are wrong");
    const decoded = decodeOther(type, reader, version);
    reader.end();
    return decoded;
  }

  private connect(reader: FieldReader): Connect {
    const [protocol, level] = [reader.string(), reader.byte()];
    if (protocol !== "MQTT" && protocol !== "MQIsdp") throw protocolError("The protocol's name must be MQTT");
    const version = (this.version = level === 5 ? 5 : 4);
    if (protocol !== "MQTT" || level !== version)
      throw new MqttError("unsupportedVersion", `It asked for protocol level ${level}. Use MQTT 3.1.1 or 5.`);
    const [flags, keepAliveSeconds] = [reader.byte(), reader.uint16()];
    const [cleanStart, hasWill, hasPassword, hasUserName] = [1, 2, 6, 7].map((bit) => (flags & (1 << bit)) !== 0);
    if (flags & 1 || (!hasWill && flags & 0x38)) throw malformed("CONNECT's flags are wrong");
    const properties = reader.properties(version, CONNECT_PROPERTIES);
    const { receiveMaximum = 65_535, maximumPacketSize = MAX_PACKET_BYTES, sessionExpiry = 0 } = properties;
    if (receiveMaximum === 0 || maximumPacketSize === 0) throw protocolError("A client's maximum must not be 0");
    if (properties.authenticationMethod !== undefined)
      throw new MqttError(
        "badAuthenticationMethod",
        "Extended authentication is not supported. Send a key as the password.",
      );
    const clientId = reader.string();
    const will = hasWill ? decodeWill(reader, flags, version) : undefined;
    const userName = hasUserName ? reader.string() : undefined;
    const password = hasPassword ? reader.binary().toString() : "";
    reader.end();
    return {
      type: "connect",
      clientId,
      cleanStart: cleanStart === true,
      keepAliveSeconds,
      expirySeconds: version === 5 || cleanStart ? sessionExpiry : NEVER_EXPIRES,
      will,
      secret: password || userName,
      receiveMaximum,
      maxPacketBytes: maximumPacketSize,
      wantsReasonStrings: properties.requestProblemInformation !== 0,
    };
  }

  private publish(reader: FieldReader, flags: number, version: Version): Packet {
    const qos = qosOf(flags >> 1);
    if (qos === 0 && flags & 8) throw malformed("a message of QoS 0 is marked as a duplicate");
    const nameBytes = reader.binary();
    const packetId = qos === 0 ? 0 : reader.packetId();
    const properties = reader.properties(version, PUBLISH_PROPERTIES);
    const { topicAlias } = properties;
    const name = topicAlias === undefined ? this.nameIn(nameBytes) : this.aliased(topicAlias, nameBytes);
    const retain = (flags & 1) === 1;
    return {
      type: "publish",
      packetId,
      name,
      qos,
      retain,
      properties: messagePropertiesOf(properties),
      payload: reader.rest(),
    };
  }

  private nameIn(bytes: Buffer): string {
    const raw = bytes.toString("latin1");
    if (this.last?.raw !== raw) this.last = { raw, name: checkedName(stringOf(bytes)) };
    return this.last.name;
  }

  private aliased(alias: number, nameBytes: Buffer): string {
    if (alias === 0 || alias > MAX_TOPIC_ALIASES)
      throw new MqttError("invalidTopicAlias", `A topic alias must be from 1 to ${MAX_TOPIC_ALIASES}.`);
    const aliases = (this.aliases ??= new Map<number, string>());
    if (nameBytes.length > 0) {
      aliases.set(alias, this.nameIn(nameBytes));
      if (sum(aliases.values(), ({ length }) => length) > MAX_ALIASED_CHARACTERS)
        throw new MqttError(
          "quotaExceeded",
          `The names of a connection's aliases may have ${MAX_ALIASED_CHARACTERS} characters in all.`,
        );
    }
    const name = aliases.get(alias);
    if (name === undefined) throw protocolError(`The topic alias ${alias} has not been given a name`);
    return name;
  }
}

function decodeOther(type: number, reader: FieldReader, version: Version): Packet {
  switch (type) {
    case PACKET.puback:
      return { type: "puback", ...decodeAcknowledgement(reader, version) };
    case PACKET.pubrec:
      return { type: "pubrec", ...decodeAcknowledgement(reader, version) };
    case PACKET.pubrel:
      return { type: "pubrel", ...decodeAcknowledgement(reader, version) };
    case PACKET.pubcomp:
      return { type: "pubcomp", ...decodeAcknowledgement(reader, version) };
    case PACKET.subscribe: {
      const packetId = reader.packetId();
      const { subscriptionId } = reader.properties(version, ["subscriptionId"]);
      if (subscriptionId === 0) throw protocolError("A subscription's identifier must not be 0");
      return {
        type: "subscribe",
        packetId,
        requests: oneOrMore(reader, () => decodeSubscription(reader, version, subscriptionId)),
      };
    }
    case PACKET.unsubscribe: {
      const packetId = reader.packetId();
      reader.properties(version, []);
      return { type: "unsubscribe", packetId, filters: oneOrMore(reader, () => reader.string()) };
    }
    case PACKET.pingreq:
      return { type: "pingreq" };
    case PACKET.disconnect: {
      const reasonCode = version === 5 && !reader.isAtEnd ? reader.byte() : 0;
      const properties = reader.isAtEnd
        ? {}
        : reader.properties(version, ["sessionExpiry", "reasonString", "serverReference"]);
      return { type: "disconnect", reasonCode, expirySeconds: properties.sessionExpiry };
    }
    default:
      throw protocolError(
        type === PACKET.connect ? "CONNECT was sent twice" : `A client cannot send a packet of type ${type} here`,
      );
  }
}

function decodeAcknowledgement(reader: FieldReader, version: Version): { packetId: number; reasonCode: number } {
  const packetId = reader.packetId();
  const reasonCode = version === 5 && !reader.isAtEnd ? reader.byte() : 0;
  if (!reader.isAtEnd) reader.properties(version, ["reasonString"]);
  return { packetId, reasonCode };
}

function decodeSubscription(reader: FieldReader, version: Version, id: number | undefined): SubscriptionRequest {
  const [filter, options] = [reader.string(), reader.byte()];
  const sendRetained = RETAIN_HANDLING[options >> 4];
  if (!sendRetained || (version === 4 && options > 2)) throw malformed("a subscription's options are wrong");
  const noLocal = (options & 4) !== 0;
  if (noLocal && isShared(filter)) throw protocolError("A shared subscription cannot have No Local");
  return { filter, qos: qosOf(options), noLocal, retainAsPublished: (options & 8) !== 0, sendRetained, id };
}

function decodeWill(reader: FieldReader, flags: number, version: Version): Will {
  const properties = reader.properties(version, [...MESSAGE_PROPERTIES, "willDelay"]);
  const [name, payload] = [checkedName(reader.string()), reader.binary()];
  const [qos, retain, delaySeconds] = [qosOf(flags >> 3), (flags & 0x20) !== 0, properties.willDelay ?? 0];
  return { name, payload, qos, retain, delaySeconds, properties: messagePropertiesOf(properties) };
}

function messagePropertiesOf(properties: Properties): MessageProperties {
  const { payloadFormat, messageExpiry, contentType, responseTopic, correlationData, user } = properties;
  if (!user) return NO_MESSAGE_PROPERTIES;
  if (responseTopic !== undefined) checkedName(responseTopic);
  return {
    isText: payloadFormat === 1,
    expirySeconds: messageExpiry,
    contentType,
    responseTopic,
    correlationData,
    userProperties: user,
  };
}

function oneOrMore<Item>(reader: FieldReader, read: () => Item): Item[] {
  const items: Item[] = [];
  while (!reader.isAtEnd && items.length < MAX_FILTERS_PER_PACKET) items.push(read());
  if (items.length > 0 && reader.isAtEnd) return items;
  throw protocolError(`A packet must have from 1 to ${MAX_FILTERS_PER_PACKET} topic filters`);
}

function qosOf(bits: number): Qos {
  if ((bits & 3) === 3) throw malformed("there is no QoS 3");
  return (bits & 3) as Qos;
}

function checkedName(name: string): string {
  const problem = problemWithName(name);
  if (problem) throw new MqttError("invalidName", `${quote(name)} is not a topic name: ${problem}.`);
  return name;
}
