// An MQTT message as a record, and any record as an MQTT message. docs/mqtt.md has the table.
import { isUtf8 } from "node:buffer";
import { NO_BYTES } from "../base/envelope.ts";
import { BucketlogError, invalid } from "../base/errors.ts";
import { isMqttText, problemWithName } from "../base/mqtt-names.ts";
import { SECOND_MS } from "../base/sizes.ts";
import type { NewRecord } from "../produce/request.ts";
import { DELIVERY_HEADER_NAMES, deliveryOf, MAX_DELAY_MS, withDelivery } from "../records/delivery-headers.ts";
import { MESSAGE_HEADERS, OWN_HEADERS } from "../records/message-headers.ts";
import { contentBytes, headerOf, type LogRecord, type RecordHeader } from "../records/record.ts";

export type Qos = 0 | 1 | 2;

export interface MessageProperties {
  /** MQTT's payload format indicator. */
  isText?: boolean | undefined;
  expirySeconds?: number | undefined;
  contentType?: string | undefined;
  responseTopic?: string | undefined;
  correlationData?: Buffer | undefined;
  userProperties: readonly (readonly [name: string, value: string])[];
}

export interface Message {
  name: string;
  payload: Buffer;
  qos: Qos;
  retain: boolean;
  properties: MessageProperties;
}

export interface Place {
  topic: string;
  topicId: string;
  partition: number;
  offset: number;
}

/** A record that is on its way to subscribers, who all share this one copy. */
export interface StoredMessage extends Message {
  place: Place;
  publisherId: string | undefined;
  expiresAtMs: number;
  sizeBytes: number;
  /** How many subscribers' queues it is in. */
  holders: number;
}

const MAX_STRING_BYTES = 65_535;
export const MQTT_HEADERS = {
  qos: `${OWN_HEADERS.mqtt}qos`,
  retain: `${OWN_HEADERS.mqtt}retain`,
  isText: `${OWN_HEADERS.mqtt}utf8`,
  clientId: `${OWN_HEADERS.mqtt}client-id`,
  intentId: `${OWN_HEADERS.mqtt}write-id`,
};
const NOT_USER_PROPERTIES = new Set<string>([
  ...Object.values(MESSAGE_HEADERS),
  DELIVERY_HEADER_NAMES.priority,
  DELIVERY_HEADER_NAMES.delayMs,
  DELIVERY_HEADER_NAMES.ttlMs,
  DELIVERY_HEADER_NAMES.sentAtMs,
]);

const QOS_HEADERS = [
  headerOf(MQTT_HEADERS.qos, "0"),
  headerOf(MQTT_HEADERS.qos, "1"),
  headerOf(MQTT_HEADERS.qos, "2"),
] as const;

/** Returns the refusal of a message that cannot be a record. `publisher` is the header with its client's id. */
export function recordOf(message: Message, publisher: RecordHeader): NewRecord | BucketlogError {
  const { isText, expirySeconds, contentType, responseTopic, correlationData, userProperties } = message.properties;
  if (isText && !isUtf8(message.payload)) return invalid("payload", "it is marked as UTF-8, and is not.");
  if (userProperties.some(([name]) => name.startsWith(OWN_HEADERS.mqtt)))
    return invalid("user properties", `names that begin with ${OWN_HEADERS.mqtt} are the server's to set.`);
  const headers = userProperties.map(([name, value]) => headerOf(name, value));
  headers.push(QOS_HEADERS[message.qos], publisher);
  if (message.retain) headers.push(headerOf(MQTT_HEADERS.retain, "true"));
  if (isText) headers.push(headerOf(MQTT_HEADERS.isText, "true"));
  if (contentType !== undefined) headers.push(headerOf(MESSAGE_HEADERS.contentType, contentType));
  if (responseTopic !== undefined) headers.push(headerOf(MESSAGE_HEADERS.replyTo, responseTopic));
  if (correlationData) headers.push(headerOf(MESSAGE_HEADERS.correlationId, correlationData));
  return {
    key: Buffer.from(message.name),
    // What clears a retained message is a tombstone, which no schema refuses.
    value: message.retain && message.payload.length === 0 ? null : message.payload,
    headers: expirySeconds
      ? withDelivery(headers, { ttlMs: Math.min(MAX_DELAY_MS, expirySeconds * SECOND_MS) })
      : headers,
  };
}

/** Undefined unless the record's key is an MQTT topic name. */
export function nameOf({ key }: LogRecord): string | undefined {
  const name = key && textOf(key);
  return name && problemWithName(name) === undefined ? name : undefined;
}

/** A record from another protocol counts as QoS 2, so that each subscriber gets the QoS that it asked for. */
export function messageOf(
  record: LogRecord,
  name: string,
  { topic, topicId, partition }: Omit<Place, "offset">,
): StoredMessage {
  const own = new Map<string, Buffer>();
  const userProperties: [string, string][] = [];
  for (const header of record.headers) {
    const [key, value] = [textOf(header.key), header.value ?? NO_BYTES];
    if (key === undefined || key.startsWith(OWN_HEADERS.amqp)) continue;
    if (key.startsWith(OWN_HEADERS.mqtt) || NOT_USER_PROPERTIES.has(key)) own.set(key, value);
    else {
      const text = textOf(value);
      if (text !== undefined) userProperties.push([key, text]);
    }
  }
  const textIn = (key: string): string | undefined => {
    const value = own.get(key);
    return value && textOf(value);
  };
  const { ttlMs = Infinity, sentAtMs = record.timestamp } = own.has(DELIVERY_HEADER_NAMES.ttlMs)
    ? deliveryOf(record.headers)
    : {};
  const [qos, responseTopic] = [textIn(MQTT_HEADERS.qos), textIn(MESSAGE_HEADERS.replyTo)];
  const correlationData = own.get(MESSAGE_HEADERS.correlationId);
  // A copy, since a record's fields keep its whole batch in memory.
  const payload = Buffer.from(record.value ?? NO_BYTES);
  return {
    name,
    payload,
    qos: qos === "0" ? 0 : qos === "1" ? 1 : 2,
    retain: own.has(MQTT_HEADERS.retain),
    properties: {
      isText: own.has(MQTT_HEADERS.isText) && isUtf8(payload),
      contentType: textIn(MESSAGE_HEADERS.contentType),
      responseTopic: responseTopic && problemWithName(responseTopic) === undefined ? responseTopic : undefined,
      correlationData:
        correlationData && correlationData.length <= MAX_STRING_BYTES ? Buffer.from(correlationData) : undefined,
      userProperties,
    },
    place: { topic, topicId, partition, offset: record.offset },
    publisherId: textIn(MQTT_HEADERS.clientId),
    expiresAtMs: sentAtMs + ttlMs,
    sizeBytes: contentBytes(record),
    holders: 0,
  };
}

/** Undefined for bytes that cannot be an MQTT string. */
export function textOf(bytes: Buffer): string | undefined {
  const text = bytes.length <= MAX_STRING_BYTES && isUtf8(bytes) ? bytes.toString() : undefined;
  return text !== undefined && isMqttText(text) ? text : undefined;
}
