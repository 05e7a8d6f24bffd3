import { groupBy } from "../../src/base/collections.ts";
import { logOf } from "./placements.js";

import { checkLookups } from "./check-lookups.js";

export function* checkReads(history, placements, topics, skewMs) {
  const answered = history.reads.filter(({ error }) => !error);
  const readsByLog = groupBy(answered, logOf);
  const removal = new Removal(history, placements, topics, skewMs);

  yield* checkLookups(history, placements, (place, lookup) => removal.mayHaveRemoved(place, lookup));
  for (const read of history.reads) {
    const what = `a read of ${read.topic}/${read.partition} from ${JSON.stringify(read.from)}`;
    if (read.error) {
      yield* checkError(read, what, topics);
      continue;
    }
    const { records, nextOffset, highWatermark, from } = read;
    const known = placements.in(read);

    const unseen = known.find(({ offset, knownAt }) => knownAt < read.start && offset >= highWatermark);
    const shrunk = readsByLog
      .get(logOf(read))
      .find((earlier) => earlier.end < read.start && earlier.highWatermark > highWatermark);
    if (unseen || shrunk) yield ["stale read", `${what} ended at ${highWatermark}, after a client had learned of more`];

    const first = typeof from === "number" ? from : (records[0]?.offset ?? nextOffset);
    let expected = first;
    for (const record of [...records, { offset: nextOffset }]) {
      if (record.offset < expected)
        yield ["reordering", `${what} gave offset ${record.offset} where ${expected} was next`];
      else if (record.offset > expected && !topics[read.topic].compacts)
        yield ["gap", `${what} went from offset ${expected} to ${record.offset}`];
      expected = record.offset + 1;
    }
    if (nextOffset > highWatermark) yield ["gap", `${what} went beyond the end`];

    for (const { id, key, value } of records) {
      const sent = placements.sent.get(id)?.record;
      if (sent && (sent.key !== key || sent.value !== value))
        yield ["changed record", `${what} gave other bytes for ${id}`];
    }

    const present = new Set(records.map(({ offset }) => offset));
    const wasAskedFor = ({ offset, timestamp }) =>
      offset < nextOffset && (offset >= first || from === "earliest" || timestamp >= from.timestamp);
    for (const place of known.filter((one) => wasAskedFor(one) && !present.has(one.offset))) {
      if (!removal.mayHaveRemoved(place, read))
        yield ["lost write", `${what} left out ${place.id}, at offset ${place.offset}`];
    }
    const isCut = (cut) => cut.topic === read.topic && cut.partition === read.partition && cut.doneAt < read.start;
    if (history.truncations.some((cut) => isCut(cut) && records[0]?.offset < cut.before))
      yield ["deleted record read", `${what} began at ${records[0].offset}`];
    if (records[0]?.timestamp < from.timestamp) yield ["wrong seek", `${what} began at an earlier time`];
  }
}

function* checkError({ error, topic, from }, what, topics) {
  const { code, detail, latest } = error;
  if (code === "data_damaged") yield ["reference to a deleted object", `${what}: ${detail}`];
  else if (code === "internal_error") yield ["read met an error", `${what}: ${detail}`];
  else if (topics[topic].isReplaced) return;
  // Readers ask only for partitions and offsets that they have been told of.
  else if (code.endsWith("_not_found") || from > latest) yield ["stale read", `${what}: ${detail}`];
  else if (code === "offset_out_of_range" && topics[topic].keepsAll) yield ["lost write", `${what}: ${detail}`];
}

/** Only retention, deletion and compaction remove records. */
class Removal {
  constructor(history, placements, topics, skewMs) {
    Object.assign(this, { history, placements, topics, skewMs });
  }

  mayHaveRemoved(place, read) {
    const { retentionMs = Infinity, compacts, tombstoneMs } = this.topics[read.topic];
    const sent = this.placements.sent.get(place.id);
    const isBeforeCut = ({ topic, partition, before, start }) =>
      topic === read.topic && partition === read.partition && start < read.end && place.offset < before;
    if (!sent || this.history.truncations.some(isBeforeCut)) return true;
    // A record is no younger than its commit, which is timed by the clock of whichever process made that.
    const agesFromMs = Math.min(sent.record.timestamp, (sent.record.sentMs ?? Infinity) + this.skewMs.low);
    if (read.endMs - agesFromMs > retentionMs) return true;
    // A tombstone is timed from a pass, by the clock of whichever process made that.
    const mayBeOld = read.endMs - ((sent.record.sentMs ?? sent.record.timestamp) + this.skewMs.low) >= tombstoneMs;
    return compacts && ((sent.record.value === null && mayBeOld) || this.#maySupersede(place, sent, read));
  }

  /** A record that nobody saw may have been stored and compacted away in its turn. */
  #maySupersede(place, sent, read) {
    return [...this.placements.sent.values()].some((other) => {
      if (other.request.topic !== read.topic || other.record.key !== sent.record.key) return false;
      const tries = other.tries.filter(({ attempt, outcome }) => outcome !== "refused" && attempt.start < read.end);
      const places = this.placements.byId.get(other.record.id) ?? [];
      return tries.length > places.length || (tries.length > 0 && places.some(({ offset }) => offset > place.offset));
    });
  }
}

/** In the last reading of a compacted log, no value has outlived a later record of its key. */
export function* checkSurvivors(finalReads, placements, topics) {
  for (const reads of groupBy(
    finalReads.filter(({ topic }) => topics[topic].compacts),
    logOf,
  ).values()) {
    const records = reads.flatMap((read) => read.records);
    const present = new Set(records.map(({ offset }) => offset));
    for (const { id, key, offset } of records) {
      const last = placements.in(reads[0]).findLast((place) => placements.sent.get(place.id)?.record.key === key);
      if (last.offset > offset && !present.has(last.offset))
        yield ["old value returns", `${id} has outlived ${last.id}`];
    }
  }
}
