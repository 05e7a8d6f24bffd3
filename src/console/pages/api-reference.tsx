import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { groupBy } from "../../base/collections.ts";
import { type ApiDocument, type FieldRow, fieldsIn, type Operation, rowOf } from "../openapi.ts";
import { Badge, Page } from "../components/layout.tsx";
import { Loaded } from "../components/load-states.tsx";
import { Table } from "../components/table.tsx";
import { href } from "../route.ts";
import { useSession } from "../session.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";

const SECTIONS: Partial<Record<string, string>> = {
  topics: "Topics and records",
  producers: "Topics and records",
  groups: "Groups",
  queues: "Queues",
  subscriptions: "Subscriptions",
  keys: "Keys and roles",
  roles: "Keys and roles",
  permissions: "Keys and roles",
};

interface Route extends Operation {
  method: string;
  path: string;
}

/** `chosen` is the id of the operation to show expanded. */
export function ReferencePage({ chosen }: { chosen?: string }): JSX.Element {
  const { transport } = useSession();
  const load = useLoad(
    "reference",
    (signal) => transport.send<ApiDocument>({ method: "GET", path: "/openapi.json", signal }),
    REFRESH_MS.never,
  );
  return (
    <Page title="API reference" actions={<a href="openapi.json">openapi.json</a>}>
      <Loaded load={load} isConstant>
        {(document) => {
          const routes = Object.entries(document.paths).flatMap(([path, methods]) =>
            Object.entries(methods).map(([method, operation]) => ({ ...operation, method, path })),
          );
          const sections = groupBy(routes, ({ path }) => SECTIONS[path.split("/")[2] ?? ""] ?? "Cluster");
          return (
            <>
              <p class="lead">
                Version {document.info.version}. Send a key as <code>Authorization: Bearer</code>. An error is a problem
                document with a <code>code</code>, a <code>detail</code> and <code>retriable</code>.
              </p>
              {Array.from(sections, ([title, own]) => (
                <>
                  <h2>{title}</h2>
                  <div class="routes">
                    {own.map((route) => (
                      <RouteView document={document} route={route} isOpen={route.operationId === chosen} />
                    ))}
                  </div>
                </>
              ))}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function RouteView({ document, route, isOpen }: { document: ApiDocument; route: Route; isOpen: boolean }): JSX.Element {
  const { method, path, operationId, summary, description, parameters = [], requestBody, responses } = route;
  const link = useRef<HTMLAnchorElement>(null);
  useEffect(() => {
    if (isOpen) link.current?.focus();
  }, [isOpen]);
  const jsonIn = (content: Operation["requestBody"]): FieldRow[] =>
    fieldsIn(document, content?.content?.["application/json"]?.schema ?? {});
  const given = parameters.map((one) =>
    rowOf(document, `${one.name} (${one.in})`, { description: one.description, ...one.schema }, one.required === true),
  );
  return (
    <section>
      <a ref={link} href={href(isOpen ? ["api"] : ["api", operationId])} aria-expanded={isOpen}>
        <Badge tone={method === "get" ? "plain" : method === "delete" ? "warn" : "good"}>{method.toUpperCase()}</Badge>
        <code>{path}</code>
        <span>{summary}</span>
      </a>
      {isOpen && (
        <div class="detail">
          {description && <p>{description}</p>}
          <FieldTable title="Parameters" rows={given} />
          <FieldTable title="Body" rows={jsonIn(requestBody)} />
          {Object.entries(responses)
            .filter(([status]) => status !== "default")
            .map(([status, response]) => (
              <FieldTable title={`Answer ${status}`} note={response.description} rows={jsonIn(response)} />
            ))}
        </div>
      )}
    </section>
  );
}

function FieldTable({ title, note, rows }: { title: string; note?: string; rows: FieldRow[] }): JSX.Element | null {
  if (rows.length === 0 && !note) return null;
  return (
    <div>
      <h3>
        {title} <small>{note}</small>
      </h3>
      {rows.length > 0 && (
        <Table
          label={title}
          rows={rows}
          columns={[
            {
              title: "Field",
              cell: ({ name, isRequired }) => (
                <code>
                  {name}
                  {!isRequired && <span class="none">?</span>}
                </code>
              ),
            },
            { title: "Type", cell: ({ type }) => <code class="none">{type}</code> },
            { title: "Meaning", cell: ({ description }) => <div>{description}</div> },
          ]}
        />
      )}
    </div>
  );
}
