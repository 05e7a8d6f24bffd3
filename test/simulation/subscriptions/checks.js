// Promise 12, checked on what the handlers saw and on what is stored at the end. Each check yields its violations.
import { groupBy, upTo } from "../../../src/base/collections.ts";
import { sum } from "../../../src/base/sizes.ts";
import { deadLetterHeaderOf } from "../../../src/queues/dead-letter-format.ts";
import { deliveryOf } from "../../../src/records/delivery-headers.ts";
import { readAll } from "../../support/world.js";
import { idOf, MAX_BATCH_BYTES, sizeOf } from "./handlers.js";
import { TOPIC_OF } from "./workloads.js";

/** One subscription's retained records that match its filter, its dead letters and its calls. */
export async function readOutcome(bucketlog, name, { plan }, handlers) {
  const definition = plan.subscriptions[name];
  const matches = ({ key }) => !definition.filter || `${key}`.startsWith(definition.filter.keyPrefix);
  const records = [];
  for (const partition of upTo((await bucketlog.topics.require(TOPIC_OF[name])).partitionCount)) {
    for (const record of await readAll(bucketlog, TOPIC_OF[name], partition))
      if (matches(record)) records.push({ ...record, partition, id: idOf(record) });
  }
  const calls = handlers.calls.filter(({ subscription }) => subscription === name);
  return { name, definition, matches, records, calls, letters: await readAll(bucketlog, `${name}-dead`) };
}

export function* checkAllDelivered({ name, records, calls, letters }, workloads) {
  const dead = letters.map(idOf);
  const acceptedSince = (sinceMs) => calls.flatMap(({ endMs, accepted }) => (endMs >= sinceMs ? accepted : []));
  const ever = new Set([...acceptedSince(0), ...dead, ...workloads.workedElsewhere]);
  const again =
    name === "topic" && workloads.resetAtMs ? new Set([...acceptedSince(workloads.resetAtMs), ...dead]) : ever;
  for (const { id } of records) {
    if (!ever.has(id)) yield ["record not delivered", `${name} never had ${id} accepted or dead-lettered`];
    else if (!again.has(id)) yield ["reset undone", `${id} was not delivered again after the last reset`];
  }
}

export function* checkBatches({ name, definition, matches, calls }, { skewMs }) {
  for (const { deliveries, ids, startMs } of calls) {
    if (deliveries.length > definition.batchSize || sum(deliveries, sizeOf) > MAX_BATCH_BYTES)
      yield ["batch too large", `${name} was given ${ids}`];
    for (const { record } of deliveries) {
      if (!matches(record)) yield ["filter ignored", `${name} was given ${idOf(record)}`];
      const dueMs = record.timestamp + (deliveryOf(record.headers).delayMs ?? -Infinity);
      if (startMs + skewMs.high < dueMs) yield ["delivered early", `${idOf(record)}, by ${dueMs - startMs} ms`];
    }
  }
}

/** A record is sent only after every earlier one with its key has been accepted or dead-lettered, or behind it in a batch. */
export function* checkKeyOrder({ records, calls, letters }) {
  const acceptedAtMs = new Map(letters.map((letter) => [idOf(letter), 0]));
  for (const { accepted, endMs } of calls)
    for (const id of accepted) acceptedAtMs.set(id, Math.min(endMs, acceptedAtMs.get(id) ?? Infinity));
  const byKey = groupBy(records, ({ partition, key }) => `${partition} ${key}`);
  for (const { deliveries, ids, startMs } of calls) {
    for (const [index, { partition, record }] of deliveries.entries()) {
      const earlier = record.key
        ? byKey.get(`${partition} ${record.key}`)?.filter(({ offset }) => offset < record.offset)
        : [];
      const passed = earlier?.find(({ id }) => !(acceptedAtMs.get(id) <= startMs) && !ids.slice(0, index).includes(id));
      if (passed) yield ["key out of order", `${ids[index]} was sent before ${passed.id} had been accepted`];
    }
  }
}

/** An outage, or a neighbour's failure, costs no attempt. A dispatcher's death may, so those runs are passed over. */
export function* checkAttempts({ name, definition, calls, letters }, { plan, counts }) {
  const isCountable =
    name === "topic" ? !counts.claim_cautious : plan.isHealthy && !plan.administration.includes("work");
  const needed = definition.maxAttempts ?? plan.queue.maxAttempts;
  for (const letter of isCountable ? letters : []) {
    const id = idOf(letter);
    if (sizeOf({ record: { ...letter, headers: [] } }) > MAX_BATCH_BYTES) continue;
    const failures = calls.filter(({ failed, ids }) => failed.includes(id) && (name === "queue" || ids.length === 1));
    if (failures.length < needed)
      yield ["dead-lettered too soon", `${id}, after ${failures.length} of ${needed} failures`];
    if (!deadLetterHeaderOf(letter, "detail")) yield ["dead letter without its error", id];
  }
}

/** Where no process fails and nothing is replayed, only a batch that was partly accepted gives cause to repeat a record. */
export function* checkNoRepeats({ name, definition, calls }, { plan, counts }) {
  const mayRepeat =
    !plan.isHealthy ||
    // Some plans trim so soon that one call to a handler is a stall, after which its outcome cannot be recorded.
    counts.write_hidden_by_trim > 0 ||
    plan.administration.some((change) => change === "reset" || change === "join") ||
    (name === "topic" && (definition.concurrencyPerPartition > 1 || plan.faultRates.handler_named_items > 0));
  const accepted = mayRepeat ? [] : calls.flatMap((call) => call.accepted);
  const repeated = accepted.find((id, index) => accepted.indexOf(id) < index);
  if (repeated) yield ["record repeated", `${name} accepted ${repeated} twice`];
}
