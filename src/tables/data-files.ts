import { required } from "../base/errors.ts";
import { sleep } from "../base/runtime.ts";
import { DAY_MS, KIB, totalLength } from "../base/sizes.ts";
import type { Codec } from "../records/codec.ts";
import type { Context } from "../storage/context.ts";
import type { DataFile } from "./manifests.ts";
import { ParquetChunks } from "./parquet-chunks.ts";
import { parquetSchemaOf } from "./parquet-schema.ts";
import type { Row } from "./rows.ts";
import { columnsOf, type TableLayout } from "./table-layout.ts";
import type { TableTuning } from "./tuning.ts";

const DAY_MICROSECONDS = 1000n * BigInt(DAY_MS);
const MAX_OPEN_FILES = 512;
/** Rows wait in memory until their file has a row group's worth, or all files together have this many times that. */
const MAX_WAITING_ROW_GROUPS = 4;
/** A file's name ends with the size of its rows in KiB, and the minute in which the newest of them was appended. */
const ENDING = /\.(\d+)\.(\d+)\.parquet$/;

export function factsInName({ key }: DataFile): { rowBytes: number; appendedAtMs: number } {
  const [, kibibytes = Infinity, minutes = 0] = ENDING.exec(key) ?? [];
  return { rowBytes: KIB * Number(kibibytes), appendedAtMs: 60_000 * Number(minutes) };
}

interface OpenFile extends Pick<DataFile, "day" | "rows" | "bounds"> {
  parquet: ParquetChunks;
  chunks: Buffer[];
  waiting: Row["values"][];
  waitingBytes: number;
  rowBytes: number;
}

/** Writes rows into Parquet files, each of one day and one layout, within a fixed amount of memory. */
export class DataFiles {
  readonly written: DataFile[] = [];
  private readonly open = new Map<number | null, OpenFile>();
  private layout: TableLayout | undefined;
  private waitingBytes = 0;
  private rowBytes = 0;

  constructor(
    private readonly context: Context,
    private readonly tuning: TableTuning,
    private readonly zstd: Codec,
    private readonly newKey: (ending: string) => string,
    private readonly appendedAtMs: number,
  ) {}

  /** Await the result, which is a promise only when there is something to write. */
  add(layout: TableLayout, row: Row): Promise<void> | undefined {
    const { values, sizeBytes } = row;
    const day = values.timestamp === null ? null : Number(values.timestamp / DAY_MICROSECONDS);
    const known = this.open.get(day);
    if (this.open.size > 0 && (layout !== this.layout || (!known && this.open.size >= MAX_OPEN_FILES)))
      return this.finish().then(() => this.add(layout, row));
    const file = known ?? this.begin((this.layout = layout), day);
    file.waiting.push(values);
    file.waitingBytes += sizeBytes;
    this.waitingBytes += sizeBytes;
    const { rowGroupBytes } = this.tuning;
    if (file.waitingBytes >= rowGroupBytes) return this.makeRoom(file);
    if (this.waitingBytes < MAX_WAITING_ROW_GROUPS * rowGroupBytes) return undefined;
    return this.makeRoom(this.largest("waitingBytes"));
  }

  async finish(): Promise<void> {
    for (const file of this.open.values()) await this.store(file);
  }

  private begin(layout: TableLayout, day: number | null): OpenFile {
    const columns = columnsOf(layout);
    const names = columns.map(({ name }) => name);
    const parquet = new ParquetChunks(parquetSchemaOf(columns), names, this.zstd);
    const file = { day, parquet, chunks: [], waiting: [], waitingBytes: 0, rowBytes: 0, rows: 0, bounds: {} };
    this.open.set(day, file);
    return file;
  }

  private async makeRoom(file: OpenFile): Promise<void> {
    await this.encodeWaiting(file);
    if (this.rowBytes >= this.tuning.fileBytes) await this.store(this.largest("rowBytes"));
  }

  private largest(measure: "waitingBytes" | "rowBytes"): OpenFile {
    return required([...this.open.values()].sort((left, right) => right[measure] - left[measure])[0], "an open file");
  }

  private async encodeWaiting(file: OpenFile): Promise<void> {
    const { waiting, waitingBytes, bounds } = file;
    if (waiting.length === 0) return;
    file.chunks.push(file.parquet.addRowGroup(waiting));
    for (const name of ["partition", "offset", "timestamp"] as const) {
      for (const { [name]: value } of waiting) {
        if (value === null) continue;
        const range = (bounds[name] ??= { lower: value, upper: value });
        if (value < range.lower) range.lower = value;
        if (value > range.upper) range.upper = value;
      }
    }
    Object.assign(file, {
      waiting: [],
      waitingBytes: 0,
      rows: file.rows + waiting.length,
      rowBytes: file.rowBytes + waitingBytes,
    });
    this.waitingBytes -= waitingBytes;
    this.rowBytes += waitingBytes;
    // Lets a server answer requests.
    await sleep(this.context.runtime, 0);
  }

  private async store(file: OpenFile): Promise<void> {
    await this.encodeWaiting(file);
    const { day, rows, bounds, rowBytes } = file;
    const chunks = [...file.chunks, file.parquet.finish()];
    const key = this.newKey(`.${Math.ceil(rowBytes / KIB)}.${Math.floor(this.appendedAtMs / 60_000)}.parquet`);
    this.open.delete(day);
    this.rowBytes -= rowBytes;
    await this.context.objects.put(key, chunks);
    this.written.push({ key, day, rows, bounds, sizeBytes: totalLength(chunks) });
  }
}
