import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { ListPage } from "../../client/list-pages.ts";
import { number } from "../format.ts";
import { amend, href, useRoute } from "../route.ts";
import { type Load, useLoad } from "../use-load.ts";
import { Empty, Loaded, Problem } from "./load-states.tsx";
import { type Column, PagedTable, type PagedTableProps } from "./table.tsx";

const MAX_ROWS = 100_000;

export interface Rows<Row> extends ListPage<Row> {
  state: "loading" | "whole" | "cut";
}

/** Reads a listing's pages, and passes on the rows so far after each. */
export async function readRows<Row>(
  pages: AsyncIterable<ListPage<Row>>,
  showPart?: (part: Rows<Row>) => void,
): Promise<Rows<Row>> {
  let all: Rows<Row> = { rows: [], damaged: [], state: "loading" };
  for await (const { rows, damaged } of pages) {
    if (all.rows.length >= MAX_ROWS) return { ...all, state: "cut" };
    all = { ...all, rows: all.rows.concat(rows), damaged: all.damaged.concat(damaged) };
    if (all.rows.length > 0) showPart?.(all);
  }
  return { ...all, state: "whole" };
}

export function useRows<Row>(
  plural: string,
  pagesOf: (signal: AbortSignal) => AsyncIterable<ListPage<Row>>,
  everyMs?: number,
): Load<Rows<Row>> {
  return useLoad<Rows<Row>>(plural, (signal, showPart) => readRows(pagesOf(signal), showPart), everyMs);
}

export async function* mapPages<From, To>(
  pages: AsyncIterable<ListPage<From>>,
  toRows: (row: From) => To[],
): AsyncGenerator<ListPage<To>> {
  for await (const { rows, damaged } of pages) yield { rows: rows.flatMap(toRows), damaged };
}

/** The column of names, each a link to the page beneath `path`. */
export function nameColumn<Row extends { name: string }>(path: string[], title = "Name"): Column<Row> {
  return { title, cell: ({ name }) => <a href={href([...path, name])}>{name}</a>, sortBy: ({ name }) => name };
}

interface ListingProps<Row> extends Omit<PagedTableProps<Row>, "rows" | "parameters"> {
  load: Load<Rows<Row>>;
  /** Shown when there are no rows at all. */
  advice: string;
}

/** A table with a filter, which also says what it has had to leave out. */
export function Listing<Row extends { name: string }>({ load, advice, ...table }: ListingProps<Row>): JSX.Element {
  const plural = pluralOf(table.label);
  return (
    <Loaded load={load}>
      {({ rows, damaged, state }) => (
        <>
          {damaged.length > 0 && (
            <Problem
              error={`These ${plural} are left out, because they or what they read are damaged: ${damaged.join(", ")}. "bucketlog verify" says which.`}
            />
          )}
          {state === "cut" && <p class="note warn">Only the first {number(rows.length)} are listed.</p>}
          {rows.length === 0 ? <Empty title={`No ${plural} yet`}>{advice}</Empty> : <Filtered {...table} rows={rows} />}
          {state === "loading" && <p role="status">These are the first {number(rows.length)}. More are loading…</p>}
        </>
      )}
    </Loaded>
  );
}

/** As it is in the middle of a sentence. */
function pluralOf(label: string): string {
  return label.replace(/^[A-Z](?![A-Z])/, (first) => first.toLowerCase());
}

function Filtered<Row extends { name: string }>({ rows, ...table }: PagedTableProps<Row>): JSX.Element {
  const [{ filter = "" }, plural] = [useRoute().query, pluralOf(table.label)];
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (field.current && field.current !== document.activeElement) field.current.value = filter;
  }, [filter]);
  const matching = useMemo(
    () => rows.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase())),
    [rows, filter],
  );
  return (
    <>
      <input
        ref={field}
        type="search"
        class="filter"
        aria-label={`Filter ${plural}`}
        placeholder={`Filter ${plural}  ( / )`}
        defaultValue={filter}
        onInput={({ currentTarget }) => amend({ filter: currentTarget.value, page: undefined })}
      />
      {matching.length === 0 ? (
        <Empty title={`No ${plural} match`} />
      ) : (
        <PagedTable keyOf={({ name }) => name} {...table} rows={matching} parameters={{ page: "page", sort: "sort" }} />
      )}
    </>
  );
}
