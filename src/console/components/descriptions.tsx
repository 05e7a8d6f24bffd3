import type { JSX } from "preact";
import { mapLimited } from "../../base/async.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";
import { None } from "./layout.tsx";

const PARALLEL_REQUESTS = 4;

/** Loads the description of each visible row, since listings lack the details. A failure shows as "unknown". */
export function useDescriptions<Description>(
  rows: readonly { name: string }[],
  describe: (name: string, signal: AbortSignal) => Promise<Description>,
): (name: string, cell: (description: Description) => string) => JSX.Element | string {
  const names = rows.map(({ name }) => name);
  const { value } = useLoad(
    JSON.stringify(names),
    async (signal) =>
      new Map(
        await mapLimited(
          names,
          PARALLEL_REQUESTS,
          async (name) => [name, await describe(name, signal).catch(() => undefined)] as const,
        ),
      ),
    REFRESH_MS.costly,
  );
  return (name, cell) => {
    const description = value?.get(name);
    return description ? cell(description) : <None>{value ? "unknown" : "…"}</None>;
  };
}
