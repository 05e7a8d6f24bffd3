// A queue's name and settings. The CDK construct checks them with this too, so it imports nothing heavy.
import { type BucketlogError, invalid } from "../base/errors.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { checkTopicName } from "../topics/topic.ts";

export interface QueueSettings {
  topic: string;
  visibilityTimeoutMs: number;
  maxAttempts: number;
  backoffMs: number;
  maxBackoffMs: number;
  /** Null discards dead messages. */
  deadLetterTopic: string | null;
}

export interface QueueDefinition extends Partial<QueueSettings> {
  topic: string;
  /** Where a new queue begins. */
  from?: "earliest" | "latest";
}

export const QUEUE_DEFAULTS = {
  visibilityTimeoutMs: 30 * SECOND_MS,
  maxAttempts: 5,
  backoffMs: SECOND_MS,
  maxBackoffMs: 15 * MINUTE_MS,
};

/** What users may ask for. */
export const QUEUE_RANGES = {
  visibilityTimeoutMs: { min: 100, max: 12 * HOUR_MS },
  maxAttempts: { min: 1, max: 1000 },
  backoffMs: { min: 0, max: DAY_MS },
  maxBackoffMs: { min: 0, max: DAY_MS },
};

/** The rule for topic names, but shorter, to leave room for the dead-letter topic's suffix. */
export function isQueueName(name: string): boolean {
  return /^(?!\.\.?$)[\w.-]{1,240}$/.test(name);
}

export function checkQueueName(name: string): void {
  if (isQueueName(name)) return;
  const rule = 'Use 1 to 240 letters, digits, ".", "_" and "-", other than "." or "..".';
  throw invalid("queue", `${quote(name)} is not a queue name. ${rule}`);
}

/** For a definition that has not passed through the HTTP route's schema. */
export function checkQueueDefinition(name: string, definition: QueueDefinition): void {
  checkQueueName(name);
  for (const [field, { min, max }] of Object.entries(QUEUE_RANGES)) {
    const value = definition[field as keyof typeof QUEUE_RANGES];
    if (value !== undefined && !(Number.isInteger(value) && value >= min && value <= max))
      throw invalid(field, `it must be a whole number from ${min} to ${max}.`);
  }
  if (!["earliest", "latest"].includes(definition.from ?? "earliest"))
    throw invalid("from", 'it must be "earliest" or "latest".');
  settingsOf(name, definition);
}

export function settingsOf(name: string, definition: QueueDefinition): QueueSettings {
  const {
    topic,
    visibilityTimeoutMs = QUEUE_DEFAULTS.visibilityTimeoutMs,
    maxAttempts = QUEUE_DEFAULTS.maxAttempts,
    backoffMs = QUEUE_DEFAULTS.backoffMs,
    maxBackoffMs = Math.max(backoffMs, QUEUE_DEFAULTS.maxBackoffMs),
    deadLetterTopic = `${name}-dead`,
  } = definition;
  checkTopicName(topic, "topic");
  if (deadLetterTopic !== null) checkTopicName(deadLetterTopic, "deadLetterTopic");
  if (deadLetterTopic === topic) throw invalid("deadLetterTopic", "it must not be the queue's own topic.");
  if (maxBackoffMs < backoffMs) throw invalid("maxBackoffMs", `it must be at least backoffMs, which is ${backoffMs}.`);
  return { topic, visibilityTimeoutMs, maxAttempts, backoffMs, maxBackoffMs, deadLetterTopic };
}

export function compactedDeadLetterTopic(name: string): BucketlogError {
  return invalid("deadLetterTopic", `${quote(name)} is compacted, which would remove dead letters that share a key.`);
}
