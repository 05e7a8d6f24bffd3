import type { Call, Transport } from "./transport.ts";

export interface ListPage<Summary> {
  rows: Summary[];
  /** The names that are left out because their stored data is damaged. */
  damaged: string[];
}

/** Every page of a listing, whose rows are in the answer's field `name`. */
export async function* listPages<Summary>(
  transport: Transport,
  name: string,
  { path, query, signal }: Pick<Call, "path" | "query" | "signal">,
): AsyncGenerator<ListPage<Summary>> {
  let after: string | undefined;
  do {
    const call = { method: "GET", path, query: { ...query, after }, signal } as const;
    const page = await transport.send<Record<string, unknown> & { damaged?: string[]; next?: string }>(call);
    yield { rows: page[name] as Summary[], damaged: page.damaged ?? [] };
    after = page.next;
  } while (after !== undefined);
}
