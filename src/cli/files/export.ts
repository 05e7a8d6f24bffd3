import { open, rename, rm } from "node:fs/promises";
import { messageOf, systemCodeOf } from "../../base/errors.ts";
import { MIB } from "../../base/sizes.ts";
import { quote } from "../../base/text.ts";
import { Admin } from "../../client/admin.ts";
import type { PartitionDescription, TopicDescription, WireRecord } from "../../client/api-types.ts";
import { fetchOnce } from "../../client/fetch-request.ts";
import type { Transport } from "../../client/transport.ts";
import { CommandFailed } from "../exit-codes.ts";
import { type ClientFlags, connect, type From } from "../flags.ts";
import { asLines, counted, printJson, printLines, withProgress } from "../output.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";
import { type Format, formatOf } from "./file-record.ts";

export interface ExportFlags extends ClientFlags {
  from: From;
  until: From;
  partition?: number;
  format?: Format;
}

/** The file gets its name only once it is whole, so an export that is cut off cannot be taken for a complete one. */
export async function exportTopic(topic: string, file: string, flags: ExportFlags): Promise<void> {
  const format = formatOf(file, flags.format, ["jsonl", "parquet"]);
  const [signal, draft] = [stopRequest(), `${file}.${process.pid}.partial`];
  const transport = connect(flags);
  const described = await new Admin(transport).describeTopic(topic);
  const { partitionCount } = described;
  let count = 0;
  async function* pages(): AsyncGenerator<WireRecord[]> {
    for await (const page of readPages(transport, described, flags, signal)) {
      count += page.length;
      yield page;
    }
  }
  async function writeAll(): Promise<void> {
    const chunks =
      format === "parquet"
        ? (await import("./parquet.ts")).toParquet(pages(), partitionCount)
        : toJsonLines(pages(), partitionCount);
    const handle = await open(draft, "w");
    try {
      for await (const chunk of chunks) await handle.writeFile(chunk);
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(draft, file);
  }
  try {
    await withProgress(() => `${counted(count, "record")} written`, writeAll);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    if (signal.aborted)
      throw new CommandFailed("Interrupted. Nothing was written.", exitCodeForSignal(signal.reason as NodeJS.Signals));
    const isFromDisk = systemCodeOf(error) !== undefined && "syscall" in (error as object);
    throw isFromDisk ? new CommandFailed(`Cannot write ${quote(file)}: ${messageOf(error).split(",")[0]}.`) : error;
  }
  return flags.json
    ? printJson({ topic, records: count })
    : printLines([`Exported ${counted(count, "record")} to ${file}.`]);
}

async function* toJsonLines(pages: AsyncIterable<WireRecord[]>, partitionCount: number): AsyncGenerator<string> {
  let count = 0;
  for await (const page of pages)
    yield asLines(page.map((record) => JSON.stringify(count++ === 0 ? { ...record, partitionCount } : record)));
}

/** One partition after another, each as far as it went at the start. */
async function* readPages(
  transport: Transport,
  { name, id: topicId, partitions }: TopicDescription,
  flags: ExportFlags,
  signal: AbortSignal,
): AsyncGenerator<WireRecord[]> {
  const admin = new Admin(transport);
  const ranges = partitions.filter(({ partition }) => partition === (flags.partition ?? partition));
  if (ranges.length === 0) throw new CommandFailed(`Topic ${quote(name)} has no partition ${flags.partition}.`);
  const offsetOf = async (where: From, range: PartitionDescription): Promise<number> => {
    if (typeof where === "string") return range[where];
    const offset = "offset" in where ? where.offset : (await admin.offsets(name, range.partition, where)).offset;
    return Math.max(range.earliest, Math.min(range.latest, offset ?? Infinity));
  };
  // Timestamps need not rise with offsets, so a record from before the time may lie anywhere after the first that is not.
  const [sinceMs = -Infinity, untilMs = Infinity] = [flags.from, flags.until].map((where) =>
    typeof where === "object" && "timestamp" in where ? where.timestamp : undefined,
  );
  for (const range of ranges) {
    const end = untilMs < Infinity ? range.latest : await offsetOf(flags.until, range);
    let offset: number | "earliest" = flags.from === "earliest" ? flags.from : await offsetOf(flags.from, range);
    while ((offset === "earliest" ? range.earliest : offset) < end) {
      const page = await fetchOnce(transport, name, range.partition, {
        topicId,
        offset,
        maxRecords: 10_000,
        maxBytes: 2 * MIB,
        signal,
      });
      yield page.records.filter((one) => one.offset < end && one.timestamp >= sinceMs && one.timestamp < untilMs);
      offset = page.nextOffset;
    }
  }
}
