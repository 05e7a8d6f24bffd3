import { contentBytes, type LogRecord } from "../records/record.ts";
import { BadValue, Budget } from "../schemas/bounds.ts";
import type { Codec, ParsedSchema } from "../schemas/format.ts";
import type { SchemaStore } from "../schemas/schema-store.ts";
import type { SchemaSet } from "../schemas/topic-schemas.ts";
import { bodyOf, schemaNameOf, type WithValue } from "../schemas/wire-format.ts";
import { type Convert, fitShape } from "./columns.ts";
import type { TableLayout } from "./table-layout.ts";

/** What a row and each of its values take in memory beside their contents, roughly. */
const ROW_BYTES = 64;
const VALUE_BYTES = 16;
const NO_HEADERS: never[] = [];

export interface Row {
  /** By the columns' names. */
  values: Record<string, unknown> & { partition: number; offset: bigint; timestamp: bigint | null };
  sizeBytes: number;
}

/** Makes records into rows. A record that does not decode gives a row with its bytes and the reason. */
export class RowMaker {
  private readonly parsed = new Map<number, ParsedSchema>();
  private readonly converters = new Map<Codec, Convert | BadValue>();

  constructor(
    /** The next row is of this layout. It is replaced, and never changed, when a record needs more columns. */
    public layout: TableLayout,
    private readonly store: SchemaStore,
    private readonly schemas: SchemaSet,
  ) {}

  /** So that a table has its columns before it has any rows. */
  async addLatestSchemas(): Promise<void> {
    for (const id of this.schemas.latestIds.values()) {
      try {
        this.converterOf((await this.store.parsed(id)).select().codec, id);
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
      }
    }
  }

  /** Loads the schemas that these records need. */
  async prepare(records: readonly LogRecord[]): Promise<void> {
    for (const name of new Set(records.map(schemaNameOf))) {
      const id = this.schemas.idOf(name, true);
      if (id !== undefined && !this.parsed.has(id)) this.parsed.set(id, await this.store.parsed(id));
    }
  }

  rowOf(partition: number, record: LogRecord): Row {
    const { offset, timestamp, key, value, headers } = record;
    const values: Row["values"] = {
      partition,
      offset: BigInt(offset),
      timestamp: timestamp < 0 ? null : BigInt(timestamp) * 1000n,
      key,
      headers:
        headers.length === 0 ? NO_HEADERS : headers.map((one) => ({ key: one.key.toString(), value: one.value })),
      value: null,
    };
    const row = { values, sizeBytes: ROW_BYTES * (1 + headers.length) + contentBytes(record) };
    if (value) this.addValue(row, record as WithValue);
    row.sizeBytes += this.layout.lastColumnId;
    return row;
  }

  private addValue(row: Row, record: WithValue): void {
    const { values } = row;
    const name = schemaNameOf(record);
    const id = this.schemas.idOf(name, true);
    const parsed = id === undefined ? undefined : this.parsed.get(id);
    try {
      if (id === undefined || !parsed) {
        if (this.layout.fields) throw this.schemas.problemWith(name);
        values.value = record.value;
        return;
      }
      const { codec, payload } = parsed.open(bodyOf(record));
      const convert = this.converterOf(codec, id);
      const conversion = { budget: Budget.forPayload(payload.length), hasMore: false };
      const decoded = codec.decode(payload);
      values.value = decoded === null ? null : convert(decoded, conversion);
      values.schema_id = id;
      if (conversion.hasMore) values.value_raw = record.value;
      row.sizeBytes += VALUE_BYTES * conversion.budget.spent;
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      // A table with no typed column yet has nowhere for the reason.
      if (this.layout.fields)
        Object.assign(values, { schema_id: id, value_raw: record.value, value_error: error.reason });
      else values.value = record.value;
    }
  }

  private converterOf(codec: Codec, schemaId: number): Convert {
    let found = this.converters.get(codec);
    if (!found) {
      try {
        const { layout, convert } = fitShape(this.layout, codec.shape(), schemaId);
        if (layout !== this.layout) this.converters.clear();
        [this.layout, found] = [layout, convert];
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        found = error;
      }
      this.converters.set(codec, found);
    }
    if (found instanceof BadValue) throw found;
    return found;
  }
}
