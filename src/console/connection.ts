/** A request that has had no answer for this long counts as an outage. A function's cold start takes less. */
const OUTAGE_MS = 3000;

/** Watches the console's requests, to tell when the server has stopped answering. It sends none of its own. */
export class Connection {
  /** When the first request after the last answer was sent. */
  private unansweredSinceMs: number | undefined;
  private waitingCount = 0;

  /** 0 unless that is long enough to count as an outage. */
  silentForMs(): number {
    const silentMs = Date.now() - (this.unansweredSinceMs ?? Infinity);
    return silentMs >= OUTAGE_MS ? silentMs : 0;
  }

  async fetch(url: string, init: RequestInit): Promise<Response> {
    this.unansweredSinceMs ??= Date.now();
    this.waitingCount++;
    try {
      const response = await fetch(url, { ...init, cache: "no-store" });
      this.unansweredSinceMs = this.waitingCount > 1 ? Date.now() : undefined;
      return response;
    } catch (error) {
      // A request that the console itself has soon withdrawn says nothing about the server.
      if (init.signal?.aborted && this.waitingCount === 1 && this.silentForMs() === 0)
        this.unansweredSinceMs = undefined;
      throw error;
    } finally {
      this.waitingCount--;
    }
  }
}
