import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type Fields, numberIn, withFields } from "../components/form.ts";
import { Field } from "../components/layout.tsx";
import type { Query } from "../route.ts";
import { instantOf, wallTime, zoneInUse } from "../zone.ts";
import type { Terms } from "./search.tsx";

const STARTS = { newest: "Newest", oldest: "Oldest", offset: "Offset", time: "Time" };

/** A link may also give a header as the API does, in one `header=NAME=VALUE`. */
export function termsOf({ text, key, header, headerName, headerValue }: Query): Terms {
  const [, name = headerName, value = headerValue] = /^([^=]+)(?:=(.*))?$/s.exec(header ?? "") ?? [];
  return { text, key, headerName: name, headerValue: value };
}

export function isSearch(query: Query): boolean {
  return Object.values(termsOf(query)).some(Boolean);
}

/** A search only reads forwards. */
function startOf(query: Query): string {
  const { offset = isSearch(query) ? "0" : undefined, timestamp } = query;
  return timestamp ? "time" : offset === "0" ? "oldest" : offset ? "offset" : "newest";
}

export function Controls({
  partitionCount,
  query,
  show,
}: {
  partitionCount: number;
  query: Query;
  show: (query: Query) => void;
}): JSX.Element {
  const [start, setStart] = useState(startOf(query));
  const terms = termsOf(query);
  function submit({ time, ...fields }: Fields): void {
    // A search starts at the oldest record by default. Clearing it returns to the newest, unless the user chose oldest.
    show({
      ...fields,
      ...(start === "oldest" && !isSearch(fields) && (query.offset ?? !isSearch(query)) && { offset: "0" }),
      timestamp: time && String(instantOf(time)),
    });
  }
  return (
    <form class="controls" aria-label="Choose records" onSubmit={withFields(submit)}>
      <Field label="Partition">
        <input
          name="partition"
          type="number"
          min={0}
          max={partitionCount - 1}
          placeholder="All"
          defaultValue={query.partition}
        />
      </Field>
      <Field label="Start at">
        <select value={start} onChange={({ currentTarget }) => setStart(currentTarget.value)}>
          {Object.entries(STARTS).map(([value, label]) => (
            <option value={value} disabled={value === "newest" && isSearch(query)}>
              {label}
            </option>
          ))}
        </select>
      </Field>
      {start === "offset" && (
        <Field label="Offset">
          <input name="offset" type="number" min={0} required defaultValue={query.offset} />
        </Field>
      )}
      {start === "time" && (
        <Field label={`Time in ${zoneInUse()}`}>
          <input
            name="time"
            type="datetime-local"
            step={1}
            required
            defaultValue={wallTime(numberIn(query.timestamp) ?? Date.now()).slice(0, 19)}
          />
        </Field>
      )}
      <Field label="Text">
        <input name="text" type="search" placeholder="Anywhere  ( / )" defaultValue={query.text} />
      </Field>
      <Field label="Key">
        <input name="key" placeholder="Whole key" defaultValue={query.key} />
      </Field>
      <Field label="Header name">
        <input name="headerName" defaultValue={terms.headerName} />
      </Field>
      <Field label="Header value">
        <input name="headerValue" placeholder="Any" defaultValue={terms.headerValue} />
      </Field>
      <div class="actions">
        <button class="solid">Show</button>
        <button
          type="button"
          class="follow"
          disabled={isSearch(query)}
          title={isSearch(query) ? "Clear the search to follow" : undefined}
          aria-pressed={Boolean(query.follow)}
          onClick={() => show({ partition: query.partition, follow: query.follow ? undefined : "1" })}
        >
          Follow live
        </button>
      </div>
    </form>
  );
}
