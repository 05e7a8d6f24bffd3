import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { searchOnce, type SearchQuery } from "../../client/search-request.ts";
import { Empty } from "../components/load-states.tsx";
import { counted, number } from "../format.ts";
import { useSession } from "../session.ts";
import { RecordList, TaskProblem } from "./list.tsx";
import { PAGE_RECORDS } from "./partition-merger.ts";
import { firstThatFit, type Selection } from "./record-window.ts";
import { DECODED, type ShownRecord, toShown } from "./shown-record.ts";
import { useTask } from "./use-task.ts";

export type Terms = Pick<SearchQuery, "text" | "key" | "headerName" | "headerValue">;

const TERM_LABELS: Record<keyof Terms, string> = {
  text: "Text",
  key: "Key",
  headerName: "Header name",
  headerValue: "Header value",
};

/** Searches forwards, a page of matches at a time. Give it a `key` to start another search. */
export function SearchResults({
  selection: { topic, ...start },
  terms,
}: {
  selection: Selection;
  terms: Terms;
}): JSX.Element {
  const { transport } = useSession();
  const [found] = useState({
    records: [] as ShownRecord[],
    count: 0,
    scanned: 0,
    remaining: 0,
    cursor: undefined as string | null | undefined,
  });
  const [, setAnswerCount] = useState(0);
  async function search(signal: AbortSignal): Promise<void> {
    for (let wanted = PAGE_RECORDS; wanted > 0 && found.cursor !== null;) {
      const query = {
        ...start,
        ...terms,
        encoding: DECODED,
        cursor: found.cursor,
        maxRecords: wanted,
        signal,
      } as const;
      const { records, cursor, scanned, remaining } = await searchOnce(transport, topic.name, query);
      const all = [...found.records, ...records.map((record) => toShown(record, topic.id))];
      wanted -= records.length;
      Object.assign(found, {
        cursor,
        remaining,
        scanned: found.scanned + scanned,
        count: found.count + records.length,
      });
      found.records = firstThatFit(all.reverse()).reverse();
      setAnswerCount((last) => last + 1);
    }
  }
  const task = useTask(search);
  const { records, count, scanned, remaining, cursor } = found;
  const hasMore = cursor !== null;
  return (
    <>
      <p class="sought">
        {Object.entries(TERM_LABELS).map(([name, label]) => {
          const term = terms[name as keyof Terms];
          return (
            term !== undefined && (
              <span>
                {label} <bdi class="data">"{term}"</bdi>
              </span>
            )
          );
        })}
      </p>
      <div class="progress">
        <progress aria-label="Search" max={1} value={hasMore ? scanned / Math.max(1, scanned + remaining) : 1} />
        <span role="status">
          {!hasMore ? "Finished" : task.isRunning ? "Searching" : "Paused"}: {counted(scanned, "record")} searched
          {remaining > 0 && `, up to ${number(remaining)} to go`}
        </span>
        {hasMore && (
          <button onClick={task.isRunning ? task.stop : task.retry}>{task.isRunning ? "Stop" : "Go on"}</button>
        )}
      </div>
      <TaskProblem task={task} />
      {count === 0 && !hasMore && (
        <Empty title="Nothing matches">
          A key or a header must match whole. Text may be any part of a key, a value or a header. Spaces count.
        </Empty>
      )}
      <RecordList records={records} />
      {count > 0 && (
        <div class="footer">
          <span>
            {counted(records.length, "record")} shown
            {count > records.length && `. The first ${number(count - records.length)} matches have left the list`}
          </span>
          {hasMore && (
            <button aria-busy={task.isRunning} onClick={task.retry}>
              Show more
            </button>
          )}
        </div>
      )}
    </>
  );
}
