import { murmur2 } from "../records/murmur2.ts";
import type { MetadataStore } from "../storage/metadata-store.ts";

const COUNTER = { space: "producer-ids", name: "next" };
const CHECK_SPAN = 4096;

/**
 * Ids rise, and none is issued twice. The low bits are a checksum of the rest, so that a made-up id is noticed: if it
 * were later issued to another producer, that producer's records would be mistaken for duplicates.
 */
export async function newProducerId(metadata: MetadataStore): Promise<number> {
  return idFor(await metadata.increment(COUNTER));
}

/** The first of `CHECK_SPAN` ids in a row, which are above all those of `newProducerId` and are never given to a client. */
export async function newProducerIdRange(metadata: MetadataStore): Promise<number> {
  return 2 ** 52 + (await metadata.increment(COUNTER)) * CHECK_SPAN;
}

export function looksIssued(id: number): boolean {
  return id === idFor(Math.floor(id / CHECK_SPAN));
}

function idFor(count: number): number {
  return count * CHECK_SPAN + ((murmur2(Buffer.from(String(count))) >>> 0) % CHECK_SPAN);
}
