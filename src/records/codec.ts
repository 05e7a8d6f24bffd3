/** In the order of their numbers in a batch's attributes, from 1. */
export const CODEC_NAMES = ["gzip", "snappy", "lz4", "zstd"] as const;
export type CodecName = (typeof CODEC_NAMES)[number];

export interface Codec {
  name: CodecName;
  /** Only zstd takes a `level`. */
  compress(bytes: Buffer, level?: number): Buffer;
  /** Throws, without taking much more memory than `maxBytes`, if the result would be larger. */
  decompress(bytes: Buffer, maxBytes: number): Buffer;
}
