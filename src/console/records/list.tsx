import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Problem } from "../components/load-states.tsx";
import type { Column } from "../components/table.tsx";
import { time } from "../format.ts";
import { keyIn, valueIn } from "../payload.ts";
import { Preview, RecordDetail } from "./detail.tsx";
import type { ShownRecord } from "./shown-record.ts";
import type { Task } from "./use-task.ts";

const USUAL_COLUMNS: Column<ShownRecord>[] = [
  { title: "Time", cell: ({ timestamp }) => time(timestamp, { exact: true }) },
  { title: "Key", cell: (record) => <Preview payload={keyIn(record)} /> },
];

interface ListProps {
  records: readonly ShownRecord[];
  /** The columns between the offset and the value. */
  columns?: Column<ShownRecord>[];
  onOpen?: () => void;
}

export function TaskProblem({ task: { error, isRunning, retry } }: { task: Task }): JSX.Element | null {
  return error === undefined ? null : <Problem error={error} retry={isRunning ? undefined : retry} />;
}

export function RecordList({ records, columns = USUAL_COLUMNS, onOpen }: ListProps): JSX.Element | null {
  if (records.length === 0) return null;
  return (
    <div class="table records" role="region" aria-label="Records">
      <table>
        <thead>
          <tr>
            <th scope="col" class="place">
              <abbr title="Partition">P</abbr> · Offset
            </th>
            {columns.map(({ title, kind }) => (
              <th scope="col" class={kind}>
                {title}
              </th>
            ))}
            <th scope="col" class="value">
              Value
            </th>
          </tr>
        </thead>
        <tbody>
          {records.map((record) => (
            <Row key={`${record.partition} ${record.offset}`} record={record} columns={columns} onOpen={onOpen} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Row({
  record,
  columns,
  onOpen,
}: {
  record: ShownRecord;
  columns: Column<ShownRecord>[];
  onOpen?: () => void;
}): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const { partition, offset } = record;
  function toggle({ target }: MouseEvent): void {
    // A cell may have a button of its own.
    if (target instanceof Element && target.closest("td:not(.place) button")) return;
    setOpen(!isOpen);
    if (!isOpen) onOpen?.();
  }
  return (
    <>
      <tr class="record" onClick={toggle}>
        <td class="place">
          <button aria-expanded={isOpen} title={`Partition ${partition}, offset ${offset}`}>
            <span class="none">{partition} ·</span> {offset}
          </button>
        </td>
        {columns.map(({ title, cell, kind }) => (
          <td class={kind} data-title={title}>
            {cell(record)}
          </td>
        ))}
        <td class="value">
          <Preview payload={valueIn(record)} ifNull="tombstone" />
        </td>
      </tr>
      {isOpen && (
        <tr>
          <td class="opened" colSpan={columns.length + 2}>
            <RecordDetail record={record} />
          </td>
        </tr>
      )}
    </>
  );
}
