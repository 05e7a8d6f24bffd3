import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { DAY_MS, HOUR_MS, KIB, MIB, MINUTE_MS, SECOND_MS } from "../../base/sizes.ts";
import type { Fields } from "./form.ts";
import { Field } from "./layout.tsx";

/** Largest first. */
export const UNITS = {
  time: { days: DAY_MS, hours: HOUR_MS, minutes: MINUTE_MS, seconds: SECOND_MS, milliseconds: 1 },
  size: { GiB: KIB * MIB, MiB: MIB, KiB: KIB, bytes: 1 },
};
const UNLIMITED = -1;

interface AmountProps {
  name: string;
  label: string;
  units: Record<string, number>;
  /** In milliseconds or bytes. */
  value?: number;
  /** Without a value, the unit that is chosen at first. */
  usualUnit?: number;
  mayBeUnlimited?: boolean;
  hint?: string;
}

/** A time or a size, as a number and a unit. Read it with `amountIn`. */
export function AmountField({ name, label, units, value, usualUnit, mayBeUnlimited, hint }: AmountProps): JSX.Element {
  const given = value !== undefined && Number.isSafeInteger(value) && value >= 0 ? value : undefined;
  const fitting = Object.values(units).find((size) => given !== undefined && given >= size && given % size === 0);
  const [unit, setUnit] = useState(mayBeUnlimited && value === UNLIMITED ? UNLIMITED : (fitting ?? usualUnit));
  return (
    <div class="row">
      <Field label={label} hint={unit === UNLIMITED ? "Choose a unit to set a limit." : hint}>
        <input
          name={name}
          type="number"
          min={0}
          step="any"
          disabled={unit === UNLIMITED}
          defaultValue={given === undefined ? "" : String(given / (fitting ?? 1))}
        />
      </Field>
      <Field label={`${label} unit`}>
        <select name={`${name}Unit`} onInput={({ currentTarget }) => setUnit(Number(currentTarget.value))}>
          {Object.entries({ ...units, ...(mayBeUnlimited && { "no limit": UNLIMITED }) }).map(([text, size]) => (
            <option value={size} selected={size === unit}>
              {text}
            </option>
          ))}
        </select>
      </Field>
    </div>
  );
}

/** In milliseconds or bytes. It is -1 for no limit, and undefined if the field is empty. */
export function amountIn(fields: Fields, name: string): number | undefined {
  const [amount, unit] = [fields[name], Number(fields[`${name}Unit`])];
  if (unit === UNLIMITED) return UNLIMITED;
  return amount === undefined ? undefined : Math.round(Number(amount) * unit);
}
