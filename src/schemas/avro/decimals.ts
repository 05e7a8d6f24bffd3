// A decimal is stored as its unscaled digits, in two's complement, with the most significant byte first.
import { BadValue } from "../bounds.ts";
import type { Decimal } from "./types.ts";

/** Writers may pad with this many bytes beyond one for each digit. */
const MAX_PADDING_BYTES = 1000;

export function unscaledOf(bytes: Buffer, decimal: Decimal): bigint {
  if (bytes.length > decimal.precision + MAX_PADDING_BYTES) throw tooManyDigits(decimal);
  return withinPrecision(BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString("hex")}`)), decimal);
}

/** Without `size`, it takes as few bytes as it can. */
export function decimalBytes(unscaled: bigint, decimal: Decimal, size?: number): Buffer {
  const magnitude = withinPrecision(unscaled, decimal) < 0n ? -unscaled - 1n : unscaled;
  const sizeBytes = size ?? Math.floor(magnitude.toString(2).length / 8) + 1;
  const hex = BigInt.asUintN(8 * sizeBytes, unscaled).toString(16);
  return Buffer.from(hex.padStart(2 * sizeBytes, "0"), "hex");
}

export function decimalText(bytes: Buffer, decimal: Decimal): string {
  const { scale } = decimal;
  const unscaled = unscaledOf(bytes, decimal);
  const digits = `${unscaled < 0n ? -unscaled : unscaled}`.padStart(scale + 1, "0");
  return (unscaled < 0n ? "-" : "") + (scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`);
}

function withinPrecision(unscaled: bigint, decimal: Decimal): bigint {
  if (`${unscaled}`.replace("-", "").length > decimal.precision) throw tooManyDigits(decimal);
  return unscaled;
}

function tooManyDigits({ precision }: Decimal): BadValue {
  return new BadValue(`it has more than ${precision} digits.`);
}
