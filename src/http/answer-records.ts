import type { Reservation } from "../base/answer-budget.ts";
import { BucketlogError } from "../base/errors.ts";
import { RECORD_OVERHEAD_BYTES } from "../fetch/answer-memory.ts";
import type { FetchResult } from "../fetch/fetcher.ts";
import { contentBytes, type LogRecord, type RecordContent } from "../records/record.ts";
import { contentJson, placedJson } from "../records/record-json.ts";
import type { ValueReader } from "../schemas/value-reader.ts";
import type { WithValue } from "../schemas/wire-format.ts";
import { type Encoding, usesSchemas } from "./request-schemas.ts";

/** The most that JSON field names and punctuation add to one record header. */
const HEADER_BYTES = 90;

/** Renders a response's records within its reservation and the platform's limit. JSON can grow bytes sixfold. */
export class AnswerRecords {
  private readonly rendered = new Map<LogRecord, string>();
  private sizeBytes = 0;

  constructor(
    private readonly encoding: Encoding,
    private readonly reservation: Reservation,
    private readonly limitBytes = Infinity,
    /** Only for the encodings that use schemas. */
    private readonly values?: ValueReader,
  ) {}

  /** Records must be passed to this, if it is there, before they are added. */
  get prepare(): ValueReader["prepare"] | undefined {
    return this.values?.prepare;
  }

  /** A value's text as it would be sent, for a search. Undefined if the answer must end before the record. */
  readonly textOf = (record: LogRecord): string | undefined => {
    const read = record.value && this.values ? this.values.read(record as LogRecord & WithValue) : { problem: "" };
    return read && ("json" in read ? read.json : (record.value?.toString() ?? ""));
  };

  /** Adds the record if there is room. A record that is too large as text is rendered as marked base64. */
  readonly tryAdd = (record: LogRecord): boolean => {
    const costOf = (json: string): number => RECORD_OVERHEAD_BYTES + Buffer.byteLength(json);
    let json = this.render(record);
    if (json === undefined) return false;
    let costBytes = costOf(json);
    if (costBytes > this.limitBytes) costBytes = costOf((json = contentJson(record, "marked base64")));
    const isFirst = this.rendered.size === 0;
    const roomBytes = isFirst ? this.limitBytes : Math.min(this.limitBytes, this.reservation.grantedBytes);
    if (this.sizeBytes + costBytes <= roomBytes) {
      this.sizeBytes += costBytes;
      this.rendered.set(record, json);
      return true;
    }
    if (!isFirst) return false;
    const detail = `The record at offset ${record.offset} is too large for a function to return. Read it through a server.`;
    throw new BucketlogError("too_large", detail, { fields: { offset: record.offset } });
  };

  /** Cuts the page short before the first record that does not fit. */
  async fit(page: FetchResult): Promise<FetchResult> {
    await this.prepare?.(page.records);
    const count = page.records.findIndex((record) => !this.tryAdd(record));
    const left = page.records[count];
    return left ? { ...page, records: page.records.slice(0, count), nextOffset: left.offset } : page;
  }

  json(topic: string, partition: number, record: LogRecord): string {
    return placedJson(
      topic,
      partition,
      record,
      this.rendered.get(record) ?? this.render(record) ?? contentJson(record, "marked base64"),
    );
  }

  /** A value that its schema cannot read is sent as marked base64, with the reason. */
  private render(record: LogRecord): string | undefined {
    const { encoding, values } = this;
    if (!usesSchemas(encoding)) return contentJson(record, encoding);
    if (!record.value) return contentJson(record, "text");
    const read = values?.read(record as LogRecord & WithValue);
    if (!read) return undefined;
    const fields =
      "json" in read
        ? `"value":${encoding === "schema" ? read.json : JSON.stringify(read.json)},"schemaId":${read.schemaId}`
        : `"value":"${record.value.toString("base64")}","valueEncoding":"base64","schemaError":${JSON.stringify(read.problem)}`;
    return contentJson(record, "text", fields);
  }
}

/** Refuses to produce a record that would be too large for a Lambda function to return. */
export function checkReadable(records: readonly RecordContent[], limitBytes = Infinity): void {
  if (limitBytes === Infinity) return;
  const maxBytes = Math.floor(((limitBytes - RECORD_OVERHEAD_BYTES - HEADER_BYTES) * 3) / 4);
  const index = records.findIndex((record) => contentBytes(record) + HEADER_BYTES * record.headers.length > maxBytes);
  if (index === -1) return;
  const detail = `records[${index}]: a function could not return it. It may hold ${maxBytes} bytes, less ${HEADER_BYTES} for each header.`;
  throw new BucketlogError("too_large", detail, { fields: { field: `records[${index}]` } });
}
