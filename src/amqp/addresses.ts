// What a link's source or target names, and what it may not ask for.
import { quote } from "../base/text.ts";
import { AmqpError, notSupported } from "./errors.ts";
import type { Fields } from "./read-values.ts";

const FIELD = { address: 0, dynamic: 4, distributionMode: 6, filter: 7, sourceCapabilities: 10 } as const;
const QUEUE_REMEDY = "Create a queue on the topic, and receive from /queues/NAME.";

/** Undefined if it has none, or is a transaction coordinator. */
export function addressOf(terminus: Fields | undefined): string | undefined {
  const { value } = terminus?.any(FIELD.address) ?? {};
  return typeof value === "string" && terminus?.descriptor !== "coordinator" ? value : undefined;
}

export function topicOf(target: Fields | undefined): string {
  if (target?.descriptor === "coordinator") throw notSupported("Transactions", "Use a session that is not transacted.");
  const [kind = "topics", name] = parse(target, "Senders without an address", "/topics/NAME");
  if (kind === "topics") return name;
  throw new AmqpError("amqp:not-allowed", "A queue cannot be sent to. Send to its topic, at /topics/NAME.");
}

export function queueOf(source: Fields | undefined): string {
  const [kind, name] = parse(source, "Receivers without an address", "/queues/NAME");
  if (source?.optional(FIELD.filter, "map")?.length)
    throw notSupported("Selectors and other filters", "Use a topic and a queue for each kind of message.");
  if (kind === "topics" || (!kind && source?.symbols(FIELD.sourceCapabilities).includes("topic")))
    throw notSupported("Subscriptions to topics", QUEUE_REMEDY);
  if (source?.optional(FIELD.distributionMode, "symbol") === "copy")
    throw notSupported("Queue browsers", "Read the queue's topic over HTTP or Kafka.");
  return name;
}

function parse(
  terminus: Fields | undefined,
  withoutAddress: string,
  form: string,
): [kind: string | undefined, name: string] {
  if (terminus?.optional(FIELD.dynamic, "boolean")) throw notSupported("Temporary queues and topics");
  const address = addressOf(terminus);
  if (!address) throw notSupported(withoutAddress, `Give the link the address ${form}.`);
  const [, kind, name] = /^(?:\/(topics|queues)\/)?([^/]+)$/.exec(address) ?? [];
  if (name !== undefined) return [kind, name];
  throw new AmqpError("amqp:not-found", `${quote(address)} is not an address. Use ${form}, or the name alone.`);
}
