import type { ComponentChildren, JSX } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { number } from "../format.ts";
import { amend, useRoute } from "../route.ts";

const ROWS_PER_PAGE = 50;
const BY_TEXT = new Intl.Collator("en", { numeric: true });

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** `number` aligns it to the right, and sorts it from the greatest at first. */
  kind?: "number";
  /** Lets the rows be sorted by this column. Null stands for unknown, and comes last. */
  sortBy?: (row: Row) => number | string | null;
}

interface Sorting {
  title: string;
  isDescending: boolean;
}

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  columns: Column<Row>[];
  /** Keeps the focus on the same row when others come and go. */
  keyOf?: (row: Row) => string;
}

/** On a phone, each row is a block in which every cell has its column's title. */
export function Table<Row>(
  props: TableProps<Row> & { sorting?: Sorting; onSort?: (sorting: Sorting) => void },
): JSX.Element {
  const { label, rows, columns, keyOf, sorting, onSort } = props;
  function heading({ title, kind, sortBy }: Column<Row>): JSX.Element {
    const current = sorting?.title === title ? sorting : undefined;
    const isDescending = current ? !current.isDescending : kind === "number";
    return (
      <th scope="col" class={kind} aria-sort={current && (current.isDescending ? "descending" : "ascending")}>
        {sortBy && onSort ? <button onClick={() => onSort({ title, isDescending })}>{title}</button> : title}
      </th>
    );
  }
  return (
    <div class="table" role="region" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf?.(row)}>
              {columns.map(({ title, cell, kind }) => (
                <td class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export interface PagedTableProps<Row> extends TableProps<Row> {
  /** The query parameters for the page number and the order. They are named after the label by default. */
  parameters?: { page: string; sort: string };
  /** A column's title, after `-` for a descending order. Without it, the rows keep their order. */
  usualSort?: string;
  onShown?: (rows: Row[]) => void;
}

export function PagedTable<Row>({
  rows,
  parameters,
  usualSort = "",
  onShown,
  ...table
}: PagedTableProps<Row>): JSX.Element {
  const name = table.label.toLowerCase();
  const names = parameters ?? { page: name, sort: `${name}-sort` };
  const { [names.page]: asked, [names.sort]: sort = usualSort } = useRoute().query;
  const sorting = { title: sort.replace(/^-/, ""), isDescending: sort.startsWith("-") };
  const sortBy = table.columns.find(({ title }) => title === sorting.title)?.sortBy;
  const all = useMemo(() => (sortBy ? sorted(rows, sortBy, sorting.isDescending) : rows), [rows, sort]);
  const page = Math.max(0, Math.min((Math.floor(Number(asked)) || 1) - 1, Math.ceil(all.length / ROWS_PER_PAGE) - 1));
  const [from, to] = [page * ROWS_PER_PAGE, Math.min(all.length, (page + 1) * ROWS_PER_PAGE)];
  useEffect(() => onShown?.(all.slice(from, to)), [all, page]);
  const choose = (next: number): void => amend({ [names.page]: String(next + 1) });
  const onSort = ({ title, isDescending }: Sorting): void =>
    amend({ [names.sort]: `${isDescending ? "-" : ""}${title}`, [names.page]: undefined });
  return (
    <>
      <Table {...table} rows={all.slice(from, to)} sorting={sorting} onSort={onSort} />
      {all.length > ROWS_PER_PAGE && (
        <div class="footer">
          <span>
            {number(from + 1)} to {number(to)} of {number(all.length)}
          </span>
          <button disabled={page === 0} onClick={() => choose(page - 1)}>
            Previous
          </button>
          <button disabled={to === all.length} onClick={() => choose(page + 1)}>
            Next
          </button>
        </div>
      )}
    </>
  );
}

function sorted<Row>(rows: readonly Row[], sortBy: (row: Row) => number | string | null, isDescending: boolean): Row[] {
  return rows.toSorted((leftRow, rightRow) => {
    const [left, right] = [sortBy(leftRow), sortBy(rightRow)];
    if (left === null || right === null) return Number(left === null) - Number(right === null);
    const order = typeof left === "number" ? left - Number(right) : BY_TEXT.compare(left, String(right));
    return isDescending ? -order : order;
  });
}
