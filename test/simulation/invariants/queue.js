import { ok } from "node:assert";
import { groupBy } from "../../../src/base/collections.ts";
import { MAX_IN_FLIGHT, MAX_SOURCES } from "../../../src/queues/commands.ts";
import { compare } from "../../../src/queues/spans.ts";

const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
const areDistinct = (values) => new Set(values).size === values.length;

/** Throws unless the state is one that a queue's machine may be in after an entry. */
export function checkQueueState(state) {
  const { closed, settings, sources, bands, inFlight, awaitingDeadLetter, plan, serial, totals } = state;
  const received = [...inFlight.values(), ...awaitingDeadLetter];
  const hot = bands.flatMap((band) => band.hot);
  const spills = bands.flatMap((band) => band.spills);
  ok(
    (settings && !closed) || sources.length + received.length + hot.length + spills.length === 0,
    "a queue that is closed or not yet made is empty",
  );
  ok(Object.values(totals).every(isCount), "totals are whole numbers from 0");

  ok(areDistinct(sources.map(({ name }) => name)), "no two sources have the same name");
  ok(sources.filter(({ until }) => !until).length <= 1, "at most one source is the queue's own topic");
  ok(sources.filter(({ until }) => until).length <= MAX_SOURCES, "dead-letter topics are within their limit");
  const numbers = [...sources.map(({ number }) => number), ...received.map((one) => one.serial)];
  ok(areDistinct(numbers) && numbers.every((number) => number <= serial), "each serial was given out once");

  ok(received.length <= MAX_IN_FLIGHT, "messages in flight are within their limit");
  ok(
    received.every(({ attempts }) => attempts >= 1),
    "receiving a message counts an attempt",
  );
  for (const [key, message] of inFlight) {
    ok(key === message.serial, "an in-flight message is kept under its serial");
    ok(message.untilMs >= state.nextTimeoutMs, "no visibility timeout ends before nextTimeoutMs");
  }
  ok(awaitingDeadLetter.length <= totals.dead, "messages awaiting dead-lettering are counted as dead");
  ok(
    !plan || (plan.count >= 1 && plan.count <= awaitingDeadLetter.length),
    "a plan is for messages awaiting dead-lettering",
  );

  for (const band of bands) checkBand(band, sources);
  ok(areDistinct(spills.map(({ key }) => key)), "no object is spilled twice");
  checkEachInOnePlace([...hot, ...received.map((one) => ({ ...one, count: 1 }))], sources);
}

function checkBand({ hot, spills, isTimed }, sources) {
  for (const [index, span] of hot.entries()) {
    ok(index === 0 || compare(hot[index - 1], span) < 0, "a band is in order");
    ok(isCount(span.count) && span.count > 0 && isCount(span.attempts), "a span has messages");
    ok(
      isTimed ? span.rank < span.expiresMs : span.attempts === 0,
      "a span is due before it expires, and retries are timed",
    );
    const source = sources.find(({ number }) => number === span.source);
    ok(source && span.offset >= (source.starts[span.partition] ?? 0), "a span's records are not known to be removed");
  }
  for (const { nextRow, rowCount, count, head, lastRank, dropped } of spills)
    ok(
      nextRow < rowCount && count >= (dropped ? 1 : rowCount - nextRow) && head.rank <= lastRank,
      "a spill has rows left to load",
    );
}

function checkEachInOnePlace(spans, sources) {
  for (const own of groupBy(spans, ({ source, partition }) => `${source} ${partition}`).values()) {
    let end = 0;
    for (const { offset, count } of own.sort((left, right) => left.offset - right.offset)) {
      ok(offset >= end, "no message is waiting, in flight or awaiting dead-lettering twice");
      end = offset + count;
    }
    const source = sources.find(({ number }) => number === own[0].source);
    ok(!source || end <= source.scanned[own[0].partition], "every message has been scanned");
  }
}
