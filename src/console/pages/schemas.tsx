import type { JSX } from "preact";
import { Difference } from "../components/difference.tsx";
import { Field, None, Page, Pairs } from "../components/layout.tsx";
import { Listing, nameColumn } from "../components/listing.tsx";
import { Loaded } from "../components/load-states.tsx";
import { prettyJson } from "../payload.ts";
import { amend, href, type Query } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";

interface Version {
  id: number;
  version: number;
  schema: string;
  /** Absent for Avro. */
  schemaType?: string;
  references?: { name: string; subject: string; version: number }[];
}

function fromRegistry<Answer>({ transport }: Api, parts: string[], signal: AbortSignal, query = {}): Promise<Answer> {
  return transport.send({ method: "GET", path: `/registry/${parts.map(encodeURIComponent).join("/")}`, query, signal });
}

function textOf({ schema, schemaType }: Version): string {
  return schemaType === "PROTOBUF"
    ? schema.trimEnd()
    : prettyJson(schema)
        .map(({ text }) => text)
        .join("");
}

export function SchemasPage(): JSX.Element {
  const session = useSession();
  async function list(signal: AbortSignal) {
    const names = await fromRegistry<string[]>(session, ["subjects"], signal);
    return { rows: names.map((name) => ({ name })), damaged: [], state: "whole" as const };
  }
  return (
    <Page title="Schemas">
      <Listing
        label="Subjects"
        load={useLoad("subjects", list, REFRESH_MS.costly)}
        columns={[nameColumn(["schemas"], "Subject")]}
        advice='A subject holds the versions of a schema. Make one with "bucketlog schemas register".'
      />
    </Page>
  );
}

/** Shows `query.version`, or the latest, against `query.against`, or the one before it. */
export function SubjectPage({ name, query }: { name: string; query: Query }): JSX.Element {
  const session = useSession();
  async function read(signal: AbortSignal) {
    const path = ["subjects", name, "versions"];
    const [numbers, shown, { compatibilityLevel }] = await Promise.all([
      fromRegistry<number[]>(session, path, signal),
      fromRegistry<Version>(session, [...path, query.version ?? "latest"], signal),
      fromRegistry<{ compatibilityLevel: string }>(session, ["config", name], signal, { defaultToGlobal: "true" }),
    ]);
    const against = query.against ?? numbers.findLast((number) => number < shown.version);
    const other =
      against === undefined ? shown : await fromRegistry<Version>(session, [...path, String(against)], signal);
    return { numbers, shown, other, compatibilityLevel };
  }
  const load = useLoad(`${query.version} ${query.against}`, read, REFRESH_MS.costly);
  return (
    <Page title={name} trail={[["Schemas", href(["schemas"])]]}>
      <Loaded load={load}>
        {({ numbers, shown, other, compatibilityLevel }) => (
          <>
            <div class="controls">
              <VersionChoice
                label="Version"
                numbers={numbers}
                chosen={shown.version}
                onChoose={(version) => amend({ version, against: undefined })}
              />
              <VersionChoice
                label="Compared with"
                numbers={numbers}
                chosen={other.version}
                onChoose={(against) => amend({ version: String(shown.version), against })}
              />
            </div>
            <Pairs
              of={{
                Id: shown.id,
                Format: shown.schemaType ?? "AVRO",
                Compatibility: compatibilityLevel,
                References: <References of={shown} />,
              }}
            />
            <Difference label="Schema" before={textOf(other)} after={textOf(shown)} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function References({ of: { references = [] } }: { of: Version }): JSX.Element {
  if (references.length === 0) return <None />;
  return (
    <>
      {references.map(({ name, subject, version }) => (
        <div>
          {name}:{" "}
          <a href={href(["schemas", subject], { version: String(version) })}>
            {subject}, version {version}
          </a>
        </div>
      ))}
    </>
  );
}

function VersionChoice({
  label,
  numbers,
  chosen,
  onChoose,
}: {
  label: string;
  numbers: number[];
  chosen: number;
  onChoose: (version: string) => void;
}): JSX.Element {
  return (
    <Field label={label}>
      <select value={chosen} onChange={({ currentTarget }) => onChoose(currentTarget.value)}>
        {numbers.toReversed().map((number) => (
          <option value={number}>{number}</option>
        ))}
      </select>
    </Field>
  );
}
