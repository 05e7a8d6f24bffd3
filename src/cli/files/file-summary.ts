import type { TopicDescription } from "../../client/api-types.ts";
import { sizeAlone } from "../../records/encode-batch.ts";
import { type FileRecord, problemAt } from "./file-record.ts";

/** What a file asks of a topic, gathered in one pass over it. */
export class FileSummary {
  count = 0;
  /** Of the topic that the file was exported from, or else the fewest that its records need. */
  partitionCount: number | undefined;
  private highest = { place: "", partition: -1 };
  private largest = { place: "", sizeBytes: 0 };
  private firstWithoutKey: string | undefined;

  add(record: FileRecord): void {
    const { place, partition = -1, partitionCount = 0, key } = record;
    const sizeBytes = sizeAlone(record);
    if (partition > this.highest.partition) this.highest = { place, partition };
    if (sizeBytes > this.largest.sizeBytes) this.largest = { place, sizeBytes };
    if (!key) this.firstWithoutKey ??= place;
    if (partition >= 0) this.partitionCount = Math.max(this.partitionCount ?? 0, partitionCount, partition + 1);
    this.count++;
  }

  /** Applies the rules of the topic's that a file is most likely to break. */
  checkAgainst({ partitionCount, config }: TopicDescription): void {
    const { highest, largest, firstWithoutKey } = this;
    if (highest.partition >= partitionCount)
      throw problemAt(
        highest.place,
        `it is of partition ${highest.partition}, and the topic has ${partitionCount}. Add partitions, or give --repartition.`,
      );
    if (firstWithoutKey !== undefined && config["cleanup.policy"]?.includes("compact"))
      throw problemAt(firstWithoutKey, "it has no key, and the topic is compacted.");
    if (largest.sizeBytes > Number(config["max.message.bytes"]))
      throw problemAt(
        largest.place,
        `it takes ${largest.sizeBytes} bytes, which is more than the topic's max.message.bytes.`,
      );
  }
}
