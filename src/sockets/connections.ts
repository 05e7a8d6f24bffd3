import { BucketlogError, withoutMessage } from "../base/errors.ts";
import type { MessageCounts, MessageProtocol, Meter } from "../base/meter.ts";
import type { Observer } from "../base/observer.ts";
import type { Runtime } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { InputBudget } from "./input-budget.ts";

const TICK_MS = 250;
/** A connection that has not logged in by then is closed. */
export const LOGIN_MS = 30 * SECOND_MS;
/** A client that keeps making the same mistake, or a fleet that does, must not flood the log. */
const MAX_WARNINGS_PER_TICK = 5;

export interface OpenConnection {
  /** Resolves, and never rejects, once the socket has closed and the connection's work has ended. */
  readonly ended: Promise<unknown>;
  /** For time limits. One timer serves all connections. */
  tick(elapsedMs: number): void;
  /** Finishes what has been read, tells the client that the server is stopping, and closes. */
  stop(): void;
}

/** The open connections of one protocol, and what they share. */
export class Connections {
  readonly budget = new InputBudget();
  readonly counts: MessageCounts;
  private readonly open = new Set<OpenConnection>();
  private cancelTick: (() => void) | undefined;
  private warnings = 0;
  private isStopping = false;

  constructor(
    private readonly context: { runtime: Runtime; observer: Observer; meter: Meter },
    private readonly protocol: MessageProtocol,
  ) {
    this.counts = context.meter.countsOf(protocol);
  }

  get size(): number {
    return this.open.size;
  }

  add(connection: OpenConnection): void {
    this.counts.connections = this.open.add(connection).size;
    void connection.ended.then(() => {
      this.open.delete(connection);
      this.counts.connections = this.open.size;
    });
    this.cancelTick ??= this.context.runtime.after(TICK_MS, () => this.tick());
    if (this.isStopping) connection.stop();
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    for (const connection of this.open) connection.stop();
    while (this.open.size > 0) await Promise.all(Array.from(this.open, ({ ended }) => ended));
    this.cancelTick?.();
  }

  /** Logs why something of a client's was closed or refused. */
  warn(message: string): void {
    if (++this.warnings <= MAX_WARNINGS_PER_TICK) this.context.observer.warn(message);
  }

  /** What a client may be told of a failure. An unexpected one is logged, without its message. */
  describe(error: unknown): string {
    if (error instanceof BucketlogError) return error.message;
    this.context.observer.warn(`Unexpected error: ${withoutMessage(error)}`);
    return "The server had an unexpected error, which its log shows.";
  }

  /** Runs one of a client's operations, and reports how long it took. */
  async timed<Result>(operation: string, work: () => Promise<Result>): Promise<Result> {
    const startedMs = performance.now();
    try {
      return await work();
    } finally {
      this.context.meter.report({ protocol: this.protocol, operation, durationMs: performance.now() - startedMs });
    }
  }

  private tick(): void {
    const unlogged = this.warnings - MAX_WARNINGS_PER_TICK;
    if (unlogged > 0)
      this.context.observer.warn(`More ${this.protocol.toUpperCase()} clients are being refused than are logged.`);
    this.warnings = 0;
    for (const connection of this.open) connection.tick(TICK_MS);
    this.cancelTick = this.open.size > 0 ? this.context.runtime.after(TICK_MS, () => this.tick()) : undefined;
  }
}
