import { Duplex } from "node:stream";

/**
 * The two ends of a connection in memory, which works in virtual time. A write waits while the other end is not reading.
 * `delay` may hold up each write, in order, and `cut` loses what is on its way.
 */
export function pipes(delay = () => undefined) {
  const ends = [0, 1].map((index) => {
    const other = () => ends[1 - index];
    return new Duplex({
      read() {
        other().unblock?.();
      },
      async write(chunk, _, done) {
        await delay(index);
        if (other().destroyed || other().push(chunk)) return done();
        this.unblock = () => ((this.unblock = undefined), done());
      },
      final(done) {
        other().push(null);
        done();
      },
      destroy(error, done) {
        this.unblock?.();
        // The other end first reads what has reached it.
        if (!this.writableFinished) other().push(null);
        other().unblock?.();
        done(error);
      },
    }).on("error", () => undefined);
  });
  return { client: ends[0], server: ends[1], cut: () => ends.forEach((end) => end.destroy()) };
}

/** What a test client has been sent. `next` gives undefined once the connection has closed, or after `waitMs`. */
export class Received {
  waiting = [];
  isClosed = false;
  #wake = () => undefined;

  constructor(runtime, stream) {
    this.runtime = runtime;
    stream.on("end", () => stream.end()).on("close", () => ((this.isClosed = true), this.#wake()));
  }

  add(item) {
    this.waiting.push(item);
    this.#wake();
  }

  async next(waitMs = 10_000) {
    if (this.waiting.length === 0 && !this.isClosed) {
      let cancel;
      await new Promise((resolve) => (cancel = this.runtime.after(waitMs, (this.#wake = resolve))));
      cancel();
    }
    return this.waiting.shift();
  }

  /** All that comes until there is a pause. */
  async rest(pauseMs = 3000) {
    const all = [];
    for (let item; (item = await this.next(pauseMs));) all.push(item);
    return all;
  }
}

/** A process of the world that can be frozen: its timers and storage calls then wait until it is thawed. */
export function freezable(world, options) {
  const { runtime } = world;
  let frozen;
  let thaw;
  const whenRunning = async () => {
    while (frozen) await frozen;
  };
  const after = (delayMs, callback) => {
    let isCancelled = false;
    const cancel = runtime.after(delayMs, () =>
      frozen ? whenRunning().then(() => isCancelled || callback()) : callback(),
    );
    return () => ((isCancelled = true), cancel());
  };
  const process = world.process(options, { nowMs: runtime.nowMs, random: runtime.random, newId: runtime.newId, after });
  const control = { process, whenRunning, disturb: (proceed) => proceed() };
  const gate = (proceed, ...args) =>
    whenRunning()
      .then(() => control.disturb(proceed, ...args))
      .finally(whenRunning);
  return Object.assign(control, {
    /** Rules that a test adds before this call go first. */
    arm: () => process.intercept(/./, gate, Infinity),
    freeze: () => void (frozen ??= new Promise((resolve) => (thaw = resolve))),
    thaw: () => ((frozen = undefined), thaw?.()),
  });
}
