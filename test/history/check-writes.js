import { groupBy } from "../../src/base/collections.ts";
import { logOf } from "./placements.js";

const where = ({ partition, offset }) => `partition ${partition}, offset ${offset}`;

export function* checkWrites(history, placements, topics, { clocksAgree }) {
  for (const [first, ...others] of placements.byPlace.values()) {
    if (others.length > 0)
      yield ["two values at one offset", `${first.id} and ${others[0].id} are both at ${where(first)}`];
  }

  for (const [id, places] of placements.byId) {
    const sent = placements.sent.get(id);
    if (!sent) {
      yield ["phantom", `${id} is at ${where(places[0])}, and was never sent`];
      continue;
    }
    const mayStore = sent.tries.filter(({ outcome }) => outcome !== "refused");
    if (mayStore.length === 0) yield ["refused write appears", `${id} is at ${where(places[0])}`];
    for (const copies of groupBy(places, ({ topicId }) => topicId).values()) {
      const allowed = windowMayHavePassed(history, sent, clocksAgree) ? mayStore.length : 1;
      if (copies.length > Math.max(1, allowed))
        yield ["duplicate", `${id} is at ${copies.map(where).join(" and at ")}`];
    }
  }

  for (const { request, results, code } of history.attempts) {
    if (code === "data_damaged" || code === "internal_error")
      yield ["write met an error", `${request.records[0].id} got ${code}`];
    if (request.inSequence && (code === "out_of_sequence" || code === "producer_fenced")) {
      const isLatest = !history.attempts.some(
        (other) => other.request.producer === request.producer && other.request.serial > request.serial,
      );
      if (isLatest) yield ["sequence forgotten", `${request.records[0].id} was next in its sequence, and got ${code}`];
    }
    const [{ outcome, offset }] = results;
    if (request.expectedOffset !== undefined && outcome === "stored" && offset !== request.expectedOffset) {
      yield [
        "condition ignored",
        `${request.records[0].id} expected offset ${request.expectedOffset}, and got ${offset}`,
      ];
    }
  }

  for (const { records } of history.refusedInSequence)
    yield ["sequence forgotten", `${records[0].id} was next in its sequence, and was refused`];
  yield* checkOrder(placements);
  yield* checkPipelines(placements, topics);
  yield* checkAtomicity(history, placements, topics);
}

/**
 * A retry leaves one copy unless the window passed between an attempt and the end of a later one. So an early attempt
 * that freezes, and wakes after the window, is held to one copy too. That rests on arrival times, and so on the clocks.
 */
function windowMayHavePassed(history, { request, tries }, clocksAgree) {
  if (!request.window) return false;
  const arrivalOf = ({ arrival, start }) => arrival ?? start;
  const [first, ...later] = tries
    .map(({ attempt }) => attempt)
    .sort((left, right) => arrivalOf(left) - arrivalOf(right));
  const rivals = history.attempts.filter(
    ({ request: other }) =>
      other !== request &&
      other.topic === request.topic &&
      other.window?.kind === request.window.kind &&
      (request.producer === undefined || other.producer !== request.producer),
  );
  // A producer takes one place in a lane's memory, however many requests it makes.
  const rememberedAs = (attempt) => attempt.request.producer ?? attempt;
  // After a clock has jumped back, a later attempt can bear the earlier time.
  const earliestMs = Math.min(...tries.map(({ attempt }) => attempt.arrivalMs));
  // An attempt whose outcome is unknown can take effect at any later time.
  const mayFollowFirst = (other) => other.end > arrivalOf(first) || other.code === "outcome_unknown";
  return (clocksAgree ? later : [first, ...later]).some(
    ({ end, endMs }) =>
      endMs - earliestMs > request.window.ms ||
      ((!clocksAgree || endMs - earliestMs > (history.retryDeadlineMs ?? -1)) &&
        new Set(rivals.filter((other) => other.start < end && mayFollowFirst(other)).map(rememberedAs)).size >=
          request.window.count),
  );
}

/** A record that was known to be stored before another was first sent comes before it. */
function* checkOrder(placements) {
  for (const log of placements.byLog.values()) {
    let lastSent;
    const epochs = new Map();
    for (const place of log) {
      const { inSequence, producer, epoch } = placements.sent.get(place.id)?.request ?? {};
      if (inSequence && epoch < epochs.get(producer))
        yield ["fenced producer writes", `${place.id} follows a later epoch`];
      else if (inSequence) epochs.set(producer, epoch);
      const sentAt = placements.sent.get(place.id)?.tries[0].attempt.start ?? -1;
      if (lastSent && place.knownAt < lastSent.sentAt) {
        yield ["reordering", `${place.id} was stored before ${lastSent.id} was sent, and comes after it`];
      }
      if (!lastSent || sentAt > lastSent.sentAt) lastSent = { id: place.id, sentAt };
    }
  }
}

/** One request's records for one partition are neighbours, in the order sent, and none is stored without the rest. */
function* checkAtomicity(history, placements, topics) {
  for (const request of new Set(history.attempts.map((attempt) => attempt.request))) {
    const places = request.records.map(({ id }) => placements.byId.get(id) ?? []);
    if (places.some(({ length }) => length > 1)) continue;
    const { keepsAll } = topics[request.topic];
    for (const together of groupBy(places.flat(), logOf).values()) {
      const [first] = together;
      const inOrder = together.every(({ offset }, index) =>
        keepsAll ? offset === first.offset + index : index === 0 || offset > together[index - 1].offset,
      );
      if (!inOrder)
        yield [
          "reordering",
          `the records sent with ${first.id} are at offsets ${together.map(({ offset }) => offset)}`,
        ];
      const sentHere = request.records.filter(({ partition }) => partition === first.partition);
      if (keepsAll && sentHere.length > together.length)
        yield ["partial write", `only some of the records sent with ${first.id} are stored`];
    }
  }
}

/** Batches that were under way together are stored in the order of their sequences, and none without those before it. */
function* checkPipelines(placements, topics) {
  for (const log of placements.byLog.values()) {
    const sent = log.map(({ id }) => placements.sent.get(id)).filter((one) => one?.request.isPipelined);
    for (const own of groupBy(sent, ({ request }) => request.producer).values()) {
      let expected = 0;
      for (const { request, record } of own) {
        const sequence = request.sequence + request.records.indexOf(record);
        if (sequence < expected) yield ["reordering", `${record.id} is stored after a later batch of its producer`];
        else if (sequence > expected && topics[request.topic].keepsAll)
          yield ["gap", `${record.id} is stored without an earlier batch of its producer`];
        expected = sequence + 1;
      }
    }
  }
}
