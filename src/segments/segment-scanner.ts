import { ByteCache } from "../base/byte-cache.ts";
import { NO_BYTES } from "../base/envelope.ts";
import { DamagedData } from "../base/errors.ts";
import { Pacer, WORK_NS } from "../base/pacer.ts";
import { sum } from "../base/sizes.ts";
import { MissingData } from "../journal/missing-data.ts";
import { type Batch, copyingWorkNs, splitBatches } from "../records/batch.ts";
import type { Context } from "../storage/context.ts";
import type { ByteRange } from "../storage/object-store.ts";
import { type ByteSource, placeAdopted, readAdopted, readBlocks, readIndex } from "./read-blocks.ts";
import type { SegmentIndex } from "./segment-index.ts";
import { type Segment, storedBytes } from "./segment.ts";

/** Enough for a merge to keep its place in each of its inputs. */
const WINDOWS_KEPT = 12;
const STEPS_PER_WINDOW = 4;

/**
 * Streams whole segments for one job, in bounded memory and apart from the readers' cache. It reads objects in large
 * windows, so the segments that share an object share its GETs.
 */
export class SegmentScanner implements ByteSource {
  /** Callers that work on the batches use it too, so that the whole job shares its time slices. */
  readonly pacer: Pacer;
  private readonly windows: ByteCache;

  constructor(
    private readonly context: Context,
    private readonly windowBytes: number,
  ) {
    this.pacer = new Pacer(context.runtime);
    this.windows = new ByteCache(WINDOWS_KEPT * windowBytes);
  }

  async index(segment: Segment): Promise<SegmentIndex> {
    try {
      // Whole windows would be wasted on the footer of a large segment.
      return await readIndex(storedBytes(segment) > this.windowBytes ? this.context.objects : this, segment);
    } catch (error) {
      throw namingObject(error, segment);
    }
  }

  /** The segment's checked batches, some at a time, from the block that holds `fromOffset`. */
  async *batches(segment: Segment, fromOffset = 0): AsyncGenerator<Batch[]> {
    try {
      if (segment.adopted) yield await this.adoptedBatches(segment);
      else yield* this.readBatches(segment, fromOffset);
    } catch (error) {
      throw namingObject(error, segment);
    }
  }

  /** A rewrite goes through many flush objects for each partition, so whole windows of them would be read many times. */
  private async adoptedBatches(segment: Segment): Promise<Batch[]> {
    const batches = placeAdopted(segment, await readAdopted(this.context.objects, segment));
    await this.pacer.spend(sum(batches, copyingWorkNs));
    return batches.map((batch) => batch.stamped());
  }

  private async *readBatches(segment: Segment, fromOffset: number): AsyncGenerator<Batch[]> {
    const index = await this.index(segment);
    await this.pacer.spend(WORK_NS.segment);
    for (let first = index.blockForOffset(fromOffset); first < index.blockCount;) {
      const { end } = index.pageOf(first, this.windowBytes / STEPS_PER_WINDOW);
      const following = this.numberOf(segment.position + index.block(end).position) + 1;
      const bytes = readBlocks(this, index, { first, end });
      if (following * this.windowBytes < segment.position + segment.logBytes) {
        // A failure is ignored here, and reported by the read that needs the window.
        const readAhead = this.window(segment.object, following).catch(() => NO_BYTES);
        this.context.background.run("Reading ahead", readAhead);
      }
      const batches = splitBatches(await bytes);
      await this.pacer.spend(sum(batches, copyingWorkNs));
      yield batches;
      first = end;
    }
  }

  async get(key: string, range?: ByteRange): Promise<Buffer> {
    const { position = 0, sizeBytes = 0 } = range ?? {};
    const end = position + sizeBytes;
    const parts: Buffer[] = [];
    for (let number = this.numberOf(position); number * this.windowBytes < end; number++) {
      const start = number * this.windowBytes;
      parts.push((await this.window(key, number)).subarray(Math.max(0, position - start), end - start));
    }
    return parts.length === 1 ? (parts[0] ?? NO_BYTES) : Buffer.concat(parts);
  }

  private numberOf(position: number): number {
    return Math.floor(position / this.windowBytes);
  }

  private window(key: string, number: number): Promise<Buffer> {
    return this.windows.load(`${key}@${number}`, async () => {
      const range = { position: number * this.windowBytes, sizeBytes: this.windowBytes };
      const bytes = await this.context.objects.get(key, range);
      if (!bytes) throw new MissingData(`Object ${key}`);
      return bytes;
    });
  }
}

/** So that maintenance can work around a damaged object. */
function namingObject(error: unknown, { object }: Segment): unknown {
  if (error instanceof DamagedData) error.objectKey = object;
  return error;
}
