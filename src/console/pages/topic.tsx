import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Placement, TopicDescription } from "../../client/api-types.ts";
import { number, shortId, size } from "../format.ts";
import { Action, DeleteAction } from "../components/dialog.tsx";
import { type SettingsEditor, SettingsTable } from "../components/settings.tsx";
import { topicWarning } from "../deletion-warnings.ts";
import { recordHref } from "../records/links.tsx";
import { Field, None, Page, Stats } from "../components/layout.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { PagedTable } from "../components/table.tsx";
import { RecordBrowser } from "../records/browser.tsx";
import { href, type Query } from "../route.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { ProduceAction } from "./produce.tsx";
import { TopicTable } from "./topic-table.tsx";
import { recordsIn, retentionOf, sizeOf } from "./topics.tsx";

const TABS = { "": "Records", partitions: "Partitions", table: "Table", settings: "Settings" };

export function TopicPage({ name, tab = "", query }: { name: string; tab?: string; query: Query }): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad(name, (signal) => admin.describeTopic(name, { sizes: true, signal }));
  const [produced, setProduced] = useState<Placement & { count: number }>();
  function onProduced(placement: Placement): void {
    setProduced((last) => ({ ...placement, count: (last?.count ?? 0) + 1 }));
    load.reload();
  }
  const actions = load.value && (
    <>
      {grants.allow("write", "topic", name) && <ProduceAction topic={name} onProduced={onProduced} />}
      {grants.allow("admin", "topic", name) && (
        <DeleteAction kind="topic" name={name} remove={(api) => api.admin.deleteTopic(name)} then={["topics"]}>
          All its records go with it, and the groups and queues that read it lose their place.
        </DeleteAction>
      )}
    </>
  );
  const editor: SettingsEditor = {
    save: (api, config) => api.admin.alterTopic(name, { config }),
    warningOf: (setting, value) => topicWarning(admin, name, setting, value),
    onSaved: load.reload,
  };
  function tabOf(topic: TopicDescription): JSX.Element {
    if (tab === "") return <RecordBrowser topic={topic} query={query} version={produced?.count ?? 0} />;
    if (tab === "partitions") return <Partitions topic={topic} onChanged={load.reload} />;
    if (tab === "table") return <TopicTable topic={topic} onChanged={load.reload} />;
    return tab === "settings" ? (
      <SettingsTable of={topic} editor={grants.allow("admin", "topic", name) ? editor : undefined} />
    ) : (
      <Empty title="There is no such page" />
    );
  }
  return (
    <Page title={name} trail={[["Topics", href(["topics"])]]} actions={actions}>
      {produced && (
        <p class="note" role="status">
          Stored at{" "}
          <a href={recordHref({ ...produced, topic: name, topicId: load.value?.id })}>
            partition {produced.partition}, offset {produced.offset}
          </a>
          .
        </p>
      )}
      <Loaded load={load}>
        {(topic) => (
          <>
            <Stats
              of={{
                Records: recordsIn(topic),
                Size: sizeOf(topic),
                Partitions: number(topic.partitionCount),
                Retention: retentionOf(topic),
              }}
            />
            {topic.partitions.some(({ endOffset }) => endOffset !== undefined) && (
              <p class="note warn">
                A <a href={href(["transactions"])}>transaction</a> is open. Its partitions are shown only up to its
                first record.
              </p>
            )}
            <nav class="tabs" aria-label="Topic">
              {Object.entries(TABS).map(([id, label]) => (
                <a href={href(["topics", name, ...(id ? [id] : [])])} aria-current={id === tab ? "page" : undefined}>
                  {label}
                </a>
              ))}
            </nav>
            {tabOf(topic)}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Partitions({ topic, onChanged }: { topic: TopicDescription; onChanged: () => void }): JSX.Element {
  const { grants } = useSession();
  const { name, partitionCount } = topic;
  return (
    <>
      <PagedTable
        label="Partitions"
        rows={topic.partitions}
        columns={[
          {
            title: "Partition",
            cell: ({ partition }) => <a href={href(["topics", name], { partition: String(partition) })}>{partition}</a>,
          },
          { title: "Earliest", kind: "number", cell: ({ earliest }) => number(earliest) },
          { title: "Latest", kind: "number", cell: ({ latest }) => number(latest) },
          {
            title: "Size",
            kind: "number",
            cell: ({ sizeBytes = 0 }) => size(sizeBytes),
            sortBy: ({ sizeBytes = 0 }) => sizeBytes,
          },
          {
            title: "Leader",
            kind: "number",
            cell: ({ leader }) =>
              leader === null ? (
                <None />
              ) : (
                <a class="data" href={href(["servers"])}>
                  {shortId(leader)}
                </a>
              ),
          },
          { title: "Epoch", kind: "number", cell: ({ leaderEpoch }) => leaderEpoch },
        ]}
      />
      <div class="footer">
        <span>A leader only maintains its partitions. Any server or function can read and write them.</span>
        {grants.allow("admin", "topic", name) && (
          <Action
            label="Add partitions"
            title="Add partitions"
            submit="Add"
            isDestructive
            isSafeToRepeat
            send={({ admin }, { partitions }) => admin.alterTopic(name, { partitions: Number(partitions) })}
            onDone={onChanged}
          >
            <p>Keys will go to other partitions than before, and partitions can never be removed.</p>
            <Field label="New total">
              <input name="partitions" type="number" min={partitionCount + 1} required />
            </Field>
          </Action>
        )}
      </div>
    </>
  );
}
