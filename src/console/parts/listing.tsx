import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ListOptions } from "../../client/admin.ts";
import { type Load, useLoad } from "../use-load.ts";
import { Problem } from "./states.tsx";

/** Loads a listing. `notice` names what it had to leave out as damaged. */
export function useListing<Row>(
  plural: string,
  list: (options: ListOptions) => Promise<Row[]>,
  refreshMs?: number,
): { load: Load<Row[]>; notice: JSX.Element | false } {
  const [damaged, setDamaged] = useState<string[]>([]);
  async function listAndNote(signal: AbortSignal): Promise<Row[]> {
    const names: string[] = [];
    const rows = await list({ signal, onDamaged: (name) => names.push(name) });
    setDamaged(names);
    return rows;
  }
  const message = `These ${plural} are left out, because they or what they read are damaged: ${damaged.join(", ")}. "bucketlog verify" says which.`;
  return { load: useLoad(plural, listAndNote, refreshMs), notice: damaged.length > 0 && <Problem error={message} /> };
}
