import { countThatFit } from "../base/collections.ts";
import { MIB, sum } from "../base/sizes.ts";
import { append, refusedRecordOf } from "../client/produce-request.ts";
import type { Transport } from "../client/transport.ts";
import { LineError } from "./lines.ts";

/** In characters of JSON. With at least 12 for each record, it also keeps a request within the limit on records. */
const MAX_REQUEST_LENGTH = MIB / 2;

export interface LineRecord {
  lineNumber: number;
  json: string;
}

/** Sends records in order, one request at a time. Records that arrive meanwhile are buffered for the next request. */
export class LineSender {
  storedRecords = 0;
  /** Every line up to here is stored, or was skipped. */
  storedThroughLine = 0;
  /** The last line of the request that is under way or has failed. */
  sentThroughLine = 0;
  private waiting: LineRecord[] = [];
  private sending: Promise<void> | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly topic: string,
    private readonly options: Parameters<typeof append>[3],
    /** Called as soon as a request fails, since the caller may be waiting for input that never comes. */
    private readonly onFailure: () => void,
  ) {}

  /** Waits while the buffer is full, so that memory use does not depend on the size of the input. */
  async add(records: LineRecord[]): Promise<void> {
    this.waiting = this.waiting.concat(records);
    if (this.waiting.length === 0) return;
    if (!this.sending) {
      this.sending = this.sendAll();
      this.sending.catch(this.onFailure);
    }
    if (sum(this.waiting, ({ json }) => json.length) >= MAX_REQUEST_LENGTH) await this.sending;
  }

  async finish(): Promise<void> {
    await this.sending;
  }

  private async sendAll(): Promise<void> {
    while (this.waiting.length > 0) {
      const count = countThatFit(this.waiting, MAX_REQUEST_LENGTH, ({ json }) => json.length);
      await this.send(this.waiting.splice(0, count));
    }
    this.sending = undefined;
  }

  private async send(records: LineRecord[]): Promise<void> {
    this.sentThroughLine = records.at(-1)?.lineNumber ?? 0;
    try {
      const encoded = records.map(({ json }) => json);
      await append(this.transport, this.topic, encoded, this.options);
    } catch (error) {
      const { index = -1, problem = "" } = refusedRecordOf(error) ?? {};
      const refused = records[index];
      if (!refused) throw error;
      // The whole request was refused. Store the lines before the bad one, so that the user can resume at that line.
      if (index > 0) await this.send(records.slice(0, index));
      throw new LineError(refused.lineNumber, problem);
    }
    this.storedRecords += records.length;
    this.storedThroughLine = this.sentThroughLine;
  }
}
