import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { OffsetReset } from "../../client/admin.ts";
import type { OffsetChange } from "../../client/api-types.ts";
import { number } from "../format.ts";
import { FormDialog } from "../components/dialog.tsx";
import type { Fields } from "../components/form.ts";
import { Field, None } from "../components/layout.tsx";
import { Table } from "../components/table.tsx";
import { type Api, useSession } from "../session.ts";
import { instantOf, zoneInUse } from "../zone.ts";

const TARGETS = {
  earliest: "The earliest",
  latest: "The latest",
  time: "A time",
  offset: "An offset",
  shift: "A shift",
};

function targetOf({ to, value = "" }: Fields): OffsetReset["to"] {
  if (to === "earliest" || to === "latest") return to;
  if (to === "time") return { timestamp: instantOf(value) };
  return to === "shift" ? { shift: Number(value) } : { offset: Number(value) };
}

function effectOf({ previous, offset }: OffsetChange): string {
  if (previous === null || previous === offset) return "";
  return offset < previous ? `repeats ${number(previous - offset)}` : `skips ${number(offset - previous)}`;
}

interface ResetProps {
  name: string;
  topics: string[];
  onDone: () => void;
  onClose: () => void;
}

/** Commits exactly the offsets that were previewed, even if the topic has grown since. */
export function ResetDialog({ name, topics, onDone, onClose }: ResetProps): JSX.Element {
  const session = useSession();
  const [to, setTo] = useState("earliest");
  const [preview, setPreview] = useState<{ fields: string; changes: OffsetChange[] }>();
  const shown = useRef<HTMLDivElement>(null);
  // Move the focus to the preview, so that a second press of Enter cannot commit offsets that nobody has seen.
  useLayoutEffect(() => shown.current?.querySelector<HTMLElement>(".table")?.focus(), [preview]);
  const dryRun = ({ admin }: Api, fields: Fields): Promise<OffsetChange[]> =>
    admin.resetOffsets(name, { to: targetOf(fields), topics: fields.topic ? [fields.topic] : topics, dryRun: true });
  async function previewFirst(fields: Fields): Promise<false | undefined> {
    if (preview?.fields === JSON.stringify(fields)) return undefined;
    setPreview({ fields: JSON.stringify(fields), changes: await dryRun(session, fields) });
    return false;
  }
  function send(api: Api, fields: Fields): Promise<unknown> {
    const offsets = preview?.changes.map(({ topic, partition, offset }) => ({ topic, partition, offset }));
    return offsets ? api.admin.commitOffsets(name, offsets) : dryRun(api, fields);
  }
  return (
    <FormDialog
      title={`Reset the offsets of ${name}`}
      submit={preview ? "Reset offsets" : "Preview"}
      isDestructive={preview !== undefined}
      check={previewFirst}
      send={send}
      onDone={onDone}
      onEdit={() => setPreview(undefined)}
      onClose={onClose}
    >
      <p>The group's members must have stopped.</p>
      <div class="row">
        <Field label="Topic">
          <select name="topic">
            <option value="">All</option>
            {topics.map((topic) => (
              <option>{topic}</option>
            ))}
          </select>
        </Field>
        <Field label="Move to">
          <select name="to" onChange={({ currentTarget }) => setTo(currentTarget.value)}>
            {Object.entries(TARGETS).map(([value, label]) => (
              <option value={value}>{label}</option>
            ))}
          </select>
        </Field>
      </div>
      {to === "time" && (
        <Field label={`Time in ${zoneInUse()}`}>
          <input name="value" type="datetime-local" step={1} required />
        </Field>
      )}
      {to === "offset" && (
        <Field label="Offset">
          <input name="value" type="number" min={0} required />
        </Field>
      )}
      {to === "shift" && (
        <Field label="Shift" hint="A negative number goes back.">
          <input name="value" type="number" required />
        </Field>
      )}
      {preview && (
        <div ref={shown}>
          <Table
            label="Preview"
            rows={preview.changes}
            columns={[
              { title: "Partition", cell: ({ topic, partition }) => `${topic} · ${partition}` },
              {
                title: "From",
                kind: "number",
                cell: ({ previous }) => (previous === null ? <None /> : number(previous)),
              },
              { title: "To", kind: "number", cell: ({ offset }) => number(offset) },
              { title: "Effect", kind: "number", cell: effectOf },
            ]}
          />
        </div>
      )}
    </FormDialog>
  );
}
