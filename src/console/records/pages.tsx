import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Loading } from "../components/load-states.tsx";
import type { Column } from "../components/table.tsx";
import { counted } from "../format.ts";
import { useSession } from "../session.ts";
import { RecordList, TaskProblem } from "./list.tsx";
import { type Direction, RecordWindow, type Selection } from "./record-window.ts";
import type { ShownRecord } from "./shown-record.ts";
import { useTask } from "./use-task.ts";

interface PagesProps {
  selection: Selection;
  isWanted?: (record: ShownRecord) => boolean;
  columns?: Column<ShownRecord>[];
  /** Whenever it changes, newer records are added, unless the user has paged away from them. */
  version?: number;
  empty: ComponentChildren;
}

/** Records with a button at each end for the next page. Give it a `key` to start at another place. */
export function RecordPages({ selection, isWanted, columns, version, empty }: PagesProps): JSX.Element {
  const session = useSession();
  const [window] = useState(() => new RecordWindow(session, selection, isWanted));
  const [top, bottom]: [Direction, Direction] = window.isNewestFirst ? ["newer", "older"] : ["older", "newer"];
  const [foundNone, setFoundNone] = useState<Direction>();
  const task = useTask(async (signal) => {
    await window.extend(bottom, signal);
    if (window.isNewestFirst) window.hasMore.newer = false;
  });
  useEffect(() => {
    if (version !== undefined && !window.hasMore.newer && !task.isRunning)
      task.run((signal) => window.extend("newer", signal));
  }, [version]);
  const { records, hasMore } = window;

  function more(direction: Direction): JSX.Element {
    const show = (): void =>
      task.run(async (signal) => setFoundNone((await window.extend(direction, signal)) === 0 ? direction : undefined));
    return (
      <>
        {foundNone === direction && (
          <small role="status">{hasMore[direction] ? "None so far" : `Nothing ${direction}`}</small>
        )}
        <button aria-busy={task.isRunning} disabled={direction === "older" && !hasMore.older} onClick={show}>
          Show {direction}
        </button>
      </>
    );
  }
  const isLoading = records.length === 0 && task.isRunning && hasMore[bottom];
  return (
    <>
      <TaskProblem task={task} />
      {isLoading && <Loading />}
      {window.hasBegun && !isLoading && (
        <>
          <div class="footer">
            <span>
              {!window.isNewestFirst
                ? "Oldest timestamp first"
                : hasMore.newer
                  ? "Newest timestamp first, but there are newer ones"
                  : "Newest timestamp first"}
            </span>
            {more(top)}
          </div>
          {records.length === 0 && !hasMore[bottom] && empty}
          <RecordList records={records} columns={columns} />
          <div class="footer">
            <span>{counted(records.length, "record")} shown</span>
            {more(bottom)}
          </div>
        </>
      )}
    </>
  );
}
