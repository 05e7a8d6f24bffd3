import zstd from "@bokuweb/zstd-wasm";
import { asBuffer } from "../../base/bytes.ts";
import { KIB } from "../../base/sizes.ts";
import type { Codec } from "../codec.ts";

const MAGIC = 0xfd2fb528;
const LEVEL = 3;
/** The library reports failures as text that ends in zstd's error number. This one is `dstSize_tooSmall`. */
const OUTPUT_TOO_SMALL = /-70$/;

/** Node 20's zlib has no zstd, so this is the reference implementation compiled to WebAssembly. */
export async function loadZstd(): Promise<Codec> {
  await zstd.init();
  return { name: "zstd", compress: (bytes, level = LEVEL) => asBuffer(zstd.compress(bytes, level)), decompress };
}

/** The library allocates whatever size a frame declares, and has to be told one for a frame that declares none. */
function decompress(bytes: Buffer, maxBytes: number): Buffer {
  const declared = declaredSize(bytes);
  if (declared !== undefined && declared > maxBytes) throw new Error(`it holds more than ${maxBytes} bytes`);
  for (let guess = Math.max(256 * KIB, 8 * bytes.length); ; guess *= 4) {
    try {
      return asBuffer(zstd.decompress(bytes, { defaultHeapSize: Math.min(guess, maxBytes) }));
    } catch (error) {
      if (declared !== undefined || !OUTPUT_TOO_SMALL.test(String(error))) {
        throw new Error("it is not valid zstd", { cause: error });
      }
      if (guess >= maxBytes) throw new Error(`it holds more than ${maxBytes} bytes`, { cause: error });
    }
  }
}

/** The content size in a frame's header (RFC 8878, section 3.1.1.1). */
function declaredSize(bytes: Buffer): number | undefined {
  if (bytes.readUInt32LE(0) !== MAGIC) throw new Error("it is not a zstd frame");
  const descriptor = bytes.readUInt8(4);
  const singleSegment = (descriptor & 0x20) !== 0;
  const position = 5 + (singleSegment ? 0 : 1) + ((1 << (descriptor & 3)) >> 1);
  switch (descriptor >> 6) {
    case 0:
      return singleSegment ? bytes.readUInt8(position) : undefined;
    case 1:
      return bytes.readUInt16LE(position) + 256;
    case 2:
      return bytes.readUInt32LE(position);
    default:
      return Number(bytes.readBigUInt64LE(position));
  }
}
