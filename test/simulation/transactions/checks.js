// What must hold of a run of transactions. `stored` has each topic's committed records, as they are read at the end.
import { groupBy } from "../../../src/base/collections.ts";
import { laneIdsOf } from "../../../src/lane/lanes.ts";

const idsOf = (records) => records.map(({ id }) => id);

/** Every transaction has a record in `whole`, so that topic shows which have committed. */
function committedAmong(transactions, stored) {
  const whole = new Set(idsOf(stored.whole.records));
  return new Set(transactions.filter(({ records }) => whole.has(records[0].id)));
}

export function* checkAtomicity({ transactions }, stored) {
  const committed = committedAmong(transactions, stored);
  const found = groupBy(
    Object.entries(stored).flatMap(([topic, { records }]) =>
      ["whole", "cut", "compacted"].includes(topic) ? records : [],
    ),
    ({ id }) => id,
  );
  for (const [id, copies] of found) if (copies.length > 1 && !id.startsWith("plain")) yield ["duplicate", id];
  for (const transaction of transactions) {
    const { outcome, records } = transaction;
    const name = `the transaction of ${records[0].id}`;
    if (outcome === "committed" && !committed.has(transaction)) yield ["lost transaction", name];
    if (outcome === "aborted" && committed.has(transaction)) yield ["aborted read", `${name} is there at the end`];
    for (const record of records) {
      const [copy] = found.get(record.id) ?? [];
      const isRight = committed.has(transaction) ? (copy ?? mayBeRemoved(record, stored[record.topic])) : !copy;
      if (!isRight) yield ["torn transaction", `${name} is without ${record.id}, or has it alone`];
      if (copy && copy.offset !== (record.offset ?? copy.offset)) yield ["wrong offset", record.id];
    }
  }
}

function mayBeRemoved({ topic, partition, offset = -1, key }, { records, starts }) {
  if (topic !== "compacted") return starts[partition] > Math.max(0, offset);
  return records.some((later) => later.partition === partition && later.key === key && later.offset > offset);
}

/** No read gave a record before its commit was asked for, or passed over one that was committed. */
export function* checkReads({ transactions, reads }, stored) {
  const committed = committedAmong(transactions, stored);
  const byRecord = new Map(transactions.flatMap((one) => one.records.map(({ id }) => [id, one])));
  for (const { topic, partition, from, nextOffset, records, endedAt } of reads) {
    const where = `a read of ${topic} ${partition} from ${from} to ${nextOffset}`;
    for (const { id } of records) {
      const transaction = byRecord.get(id);
      if (transaction && !committed.has(transaction)) yield ["aborted read", `${where} gave ${id}`];
      else if (transaction?.commitSentAt > endedAt) yield ["read before the commit", `${where} gave ${id}`];
    }
    const given = new Set(records.map(({ offset }) => offset));
    const within = stored[topic].records.filter(
      (one) => one.partition === partition && one.offset >= from && one.offset < nextOffset,
    );
    for (const { id, offset } of within) if (!given.has(offset)) yield ["partial read", `${where} passed over ${id}`];
    if (["cut", "compacted"].includes(topic) || records.length === within.length) continue;
    yield ["aborted read", `${where} gave records that are not there at the end`];
  }
}

export function* checkExactlyOnce(stored, topic) {
  const [input, output] = [stored.input, stored[topic]].map(({ records }) => groupBy(records, ({ id }) => id));
  for (const [id, copies] of input) {
    const count = output.get(id)?.length ?? 0;
    if (count !== copies.length)
      yield [count > copies.length ? "processed twice" : "not processed", `${id} in ${topic}`];
  }
}

/** Nothing that was sent after another instance had started with a higher epoch has succeeded. */
export function* checkFencing({ starts, writes }) {
  for (const write of writes) {
    const isNewer = ({ id, epoch }) => id > write.id || (id === write.id && epoch > write.epoch);
    const rivals = starts.filter(
      (start) => start.transactionalId === write.transactionalId && start.instance !== write.instance,
    );
    if (rivals.some((start) => start.at < write.sentAt && isNewer(start)))
      yield ["zombie", `epoch ${write.epoch} of ${write.transactionalId} wrote after it was fenced`];
  }
}

/** It reads the journals themselves, since a fetch would end whatever is overdue. */
export async function* checkAllEnded({ topics, lanes, directories, transactions }) {
  const named = [];
  for (const topic of (await topics.list(100)).topics)
    named.push(...laneIdsOf(topic).map((id) => [topic.name, lanes.get(id)]));
  for (const directory of [directories.groups, transactions.directory])
    for await (const { name, read } of directory.list())
      named.push([name, directory.journal(directory.journalIdsOf(read())[0])]);
  for (const [name, journal] of named) {
    await journal.catchUp();
    const open = journal.state.transactions?.open ?? journal.state.transactions ?? [];
    if (open.length > 0) yield ["transaction never ended", `${name} still has serial ${open[0].serial}`];
  }
}

export async function* checkQueue({ messages, queues }, stored) {
  const received = [];
  for (let taken; taken?.length !== 0; received.push(...taken))
    ({ messages: taken } = await messages.receive("queue", { maxMessages: 1000, maxBytes: 1 << 20, waitMs: 0 }));
  const [ids, expected] = [received.map(({ record }) => `${record.headers[0].key}`), idsOf(stored.whole.records)];
  if (ids.sort().join() !== expected.sort().join())
    yield ["aborted read", "the queue has other messages than its topic"];
  if (received.length > 0)
    await messages.settle(
      "queue",
      received.map(({ receipt }) => receipt),
      { action: "ack" },
    );
  const { lost } = (await queues.describe("queue")).counts;
  if (lost > 0) yield ["marker counted as lost", `the queue has lost ${lost}`];
}
