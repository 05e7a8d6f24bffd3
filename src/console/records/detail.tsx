import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { escapeControls } from "../../base/text.ts";
import { fetchOnce } from "../../client/fetch-request.ts";
import { size, time } from "../format.ts";
import { None } from "../components/layout.tsx";
import {
  bytesOf,
  hexDump,
  isJson,
  keyIn,
  looksBinary,
  type Payload,
  prettyJson,
  preview,
  PREVIEW_LENGTH,
  valueIn,
} from "../payload.ts";
import { Loaded } from "../components/load-states.tsx";
import { useSession } from "../session.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";
import { zoneInUse } from "../zone.ts";
import { recordHref } from "./links.tsx";
import type { ShownRecord } from "./shown-record.ts";

/** A longer payload is shown in full only on request, and without syntax colours. */
const SHOWN_LENGTH = 50_000;

type View = "JSON" | "Text" | "Hex";

export function Preview({ payload, ifNull }: { payload: Payload; ifNull?: string }): JSX.Element {
  if (payload === null) return <None>{ifNull}</None>;
  return payload.length === 0 ? (
    <None>empty</None>
  ) : (
    <bdi class={looksBinary(payload) ? "data binary" : "data"}>{preview(payload)}</bdi>
  );
}

function viewsOf(payload: string | Uint8Array): [View, ...View[]] {
  if (typeof payload !== "string") return ["Hex"];
  if (looksBinary(payload)) return ["Hex", "Text"];
  return isJson(payload) ? ["JSON", "Text", "Hex"] : ["Text", "Hex"];
}

function render(payload: string | Uint8Array, view: View, limit: number): string | (JSX.Element | string)[] {
  if (view === "Hex" || typeof payload !== "string") return hexDump(bytesOf(payload.slice(0, limit)));
  const start = payload.slice(0, limit);
  if (view === "Text") return start.split(/\r?\n/).map(escapeControls).join("\n");
  const tokens = prettyJson(start);
  if (start.length > SHOWN_LENGTH) return tokens.map(({ text }) => text).join("");
  return tokens.map(({ text, kind }) => (kind ? <span class={kind}>{text}</span> : text));
}

function PayloadView({ title, payload }: { title: string; payload: string | Uint8Array }): JSX.Element {
  const [views, sizeBytes] = useMemo(() => [viewsOf(payload), bytesOf(payload).length] as const, []);
  const [view, setView] = useState(views[0]);
  const [limit, setLimit] = useState(SHOWN_LENGTH);
  const shown = useMemo(() => render(payload, view, limit), [view, limit]);
  return (
    <section class="payload" aria-label={title}>
      <header>
        <h3>
          {title} <small>{size(sizeBytes)}</small>
        </h3>
        <div class="switch">
          {views.map((one) => (
            <button aria-pressed={one === view} onClick={() => setView(one)}>
              {one}
            </button>
          ))}
        </div>
      </header>
      <pre class={view === "Hex" ? "hex" : undefined} tabIndex={0}>
        {shown}
      </pre>
      {payload.length > limit && <button onClick={() => setLimit(Infinity)}>Show all of it</button>}
    </section>
  );
}

function HeaderValue({ payload }: { payload: Payload }): JSX.Element {
  const isCut =
    payload !== null &&
    (payload.length > PREVIEW_LENGTH || (typeof payload === "string" && /[^\S ]| {2}/.test(payload)));
  return isCut ? <PayloadView title="Header" payload={payload} /> : <Preview payload={payload} ifNull="null" />;
}

/** The bytes of a value that was decoded by its schema. */
function StoredValue({ record: { topic, topicId, partition, offset } }: { record: ShownRecord }): JSX.Element {
  const { transport } = useSession();
  const load = useLoad(
    "value",
    (signal) => fetchOnce(transport, topic, partition, { topicId, offset, maxRecords: 1, signal }),
    REFRESH_MS.never,
  );
  return (
    <Loaded load={load} isConstant>
      {({ records: [stored] }) =>
        stored?.offset === offset ? (
          <PayloadView title="Stored value" payload={valueIn(stored) ?? ""} />
        ) : (
          <None>It has been compacted away.</None>
        )
      }
    </Loaded>
  );
}

export function RecordDetail({ record }: { record: ShownRecord }): JSX.Element {
  const { partition, offset, timestamp, headers, schemaId, schemaError } = record;
  const [showsStored, setShowsStored] = useState(false);
  const [key, value] = [keyIn(record), valueIn(record)];
  return (
    <div class="detail">
      <h2 class="unseen">Record</h2>
      <p>
        Partition {partition}, offset {offset}, at {time(timestamp, { exact: true })} in {zoneInUse()}.{" "}
        <a href={recordHref(record)}>Link to this record</a>
      </p>
      {value === null ? (
        <p>
          <None>It is a tombstone, with no value.</None>
        </p>
      ) : (
        <PayloadView title="Value" payload={value} />
      )}
      {schemaError !== undefined && <p>It could not be decoded by a schema: {schemaError}</p>}
      {schemaId !== undefined && (
        <p>
          Decoded by schema {schemaId}.{" "}
          <button class="small" aria-expanded={showsStored} onClick={() => setShowsStored(!showsStored)}>
            Stored bytes
          </button>
        </p>
      )}
      {showsStored && <StoredValue record={record} />}
      {key !== null && <PayloadView title="Key" payload={key} />}
      {headers.length > 0 && (
        <section aria-label="Headers">
          <h3>Headers</h3>
          <dl class="pairs">
            {headers.map((header) => (
              <>
                <dt>
                  <Preview payload={keyIn(header)} />
                </dt>
                <dd>
                  <HeaderValue payload={valueIn(header)} />
                </dd>
              </>
            ))}
          </dl>
        </section>
      )}
    </div>
  );
}
