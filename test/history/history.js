/**
 * What clients asked and were told. `start` and `end` are places in one order of events, so that "before" needs no
 * clock. Every record has an `id` that no other has, and the attempts at one request share their records.
 */
export class History {
  attempts = [];
  reads = [];
  lookups = [];
  /** Batches that were refused as out of sequence, though all before them had been acknowledged. */
  refusedInSequence = [];
  /** Requests to delete the records before an offset, whatever came of them. */
  truncations = [];
  groupCalls = [];
  /** Set once the cluster is known never to have been at level 1, which cannot refuse every late request. */
  refusesLateRequests = false;
  queueCalls = [];
  #events = 0;

  /** `clocks` gives the lowest and highest time that any process's clock has shown, or could now. */
  constructor(clocks) {
    this.clocks = clocks;
  }

  /**
   * `request` has `topic` and `records`, and perhaps `expectedOffset` and the `window` in which its retries are safe.
   * Until it is settled, each record's outcome is unknown.
   */
  beginWrite(request) {
    const results = request.records.map(() => ({ outcome: "unknown" }));
    const attempt = {
      request,
      results,
      topicIds: [],
      start: this.#events++,
      end: Infinity,
      arrivalMs: this.clocks().lowMs,
      endMs: Infinity,
    };
    this.attempts.push(attempt);
    const settle = (fields) => Object.assign(attempt, { end: this.#events++, endMs: this.clocks().highMs }, fields);
    return {
      /** A request can wait long for a frozen process, and a window is counted from when it arrives. */
      arrived: () => Object.assign(attempt, { arrival: this.#events++, arrivalMs: this.clocks().lowMs }),
      /** `topicIds` are those of the topics that had the name at any time during the attempt. */
      acknowledged: (placements, topicIds) =>
        settle({ topicIds, results: placements.map((place) => ({ ...place, outcome: "stored" })) }),
      failed: ({ code, results: listed }, topicIds) =>
        settle({
          topicIds,
          code,
          results: code === "outcome_unknown" ? (listed ?? results) : results.map(() => ({ outcome: "refused" })),
        }),
    };
  }

  /** `from` is an offset, "earliest", "latest" or `{ timestamp }`. */
  beginRead(topic, partition, from) {
    const read = { topic, partition, from, start: this.#events++ };
    return (answer) => this.reads.push({ ...read, ...answer, end: this.#events++, endMs: this.clocks().highMs });
  }

  /** `timestamp` may be "newest". */
  beginLookup(topic, partition, timestamp) {
    const lookup = { topic, partition, timestamp, start: this.#events++ };
    return (answer) => this.lookups.push({ ...lookup, ...answer, end: this.#events++, endMs: this.clocks().highMs });
  }

  beginTruncation(topic, partition, before) {
    const truncation = { topic, partition, before, start: this.#events++, doneAt: Infinity };
    this.truncations.push(truncation);
    return ({ error }) => error ?? (truncation.doneAt = this.#events++);
  }

  /** `settle` adds the answer's `value` or `error` to the call. */
  beginGroupCall(fields) {
    return this.#beginCall(this.groupCalls, fields);
  }

  beginQueueCall(fields) {
    return this.#beginCall(this.queueCalls, fields).settle;
  }

  #beginCall(calls, fields) {
    const call = { ...fields, start: this.#events++, end: Infinity };
    calls.push(call);
    return { call, settle: (answer) => Object.assign(call, answer, { end: this.#events++ }) };
  }
}
