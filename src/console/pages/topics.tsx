import type { JSX } from "preact";
import { sum } from "../../base/sizes.ts";
import type { TopicDescription, TopicSummary } from "../../client/api-types.ts";
import { duration, number, size, time } from "../format.ts";
import { useListing } from "../components/listing.tsx";
import { useDescriptions } from "../components/descriptions.tsx";
import { Action, type Fields, numberIn } from "../components/dialog.tsx";
import { Field, Page } from "../components/layout.tsx";
import { Table } from "../components/table.tsx";
import { go, href, type Query } from "../route.ts";
import { useSession } from "../session.ts";

/** Compaction leaves gaps between offsets, so for a compacted topic the count is only an upper bound. */
export function recordsIn({ partitions, config }: TopicDescription): string {
  const count = sum(partitions, ({ earliest, latest }) => latest - earliest);
  return `${count > 0 && config["cleanup.policy"]?.includes("compact") ? "≤ " : ""}${number(count)}`;
}

export function sizeOf({ partitions }: TopicDescription): string {
  return size(sum(partitions, ({ sizeBytes = 0 }) => sizeBytes));
}

export function retentionOf({ config }: TopicDescription): string {
  if (config["cleanup.policy"] === "compact") return "compacted";
  return Number(config["retention.ms"]) < 0 ? "for ever" : duration(Number(config["retention.ms"]));
}

export function TopicsPage({ query }: { query: Query }): JSX.Element {
  const { admin, grants } = useSession();
  const listing = useListing({
    plural: "topics",
    list: (options) => admin.listTopics(options),
    query,
    advice: "A topic is an ordered log of records. Those that this key may see appear here.",
    children: (rows) => <TopicTable rows={rows} />,
  });
  async function create({ name = "", partitions, policy }: Fields): Promise<void> {
    await admin.createTopic(name, {
      partitions: numberIn(partitions),
      config: policy ? { "cleanup.policy": policy } : {},
    });
    go(["topics", name]);
  }
  const actions = grants.allow("create", "topic") && (
    <Action label="Create topic" look="solid" title="Create a topic" submit="Create" onSubmit={create}>
      <Field label="Name">
        <input name="name" required spellcheck={false} autocomplete="off" />
      </Field>
      <Field label="Partitions" hint="More can be added later, but none removed.">
        <input name="partitions" type="number" min={1} placeholder="The cluster's default" />
      </Field>
      <Field label="Cleanup">
        <select name="policy">
          <option value="">The cluster's default</option>
          <option value="delete">Delete old records</option>
          <option value="compact">Keep the last record of each key</option>
        </select>
      </Field>
    </Action>
  );
  return (
    <Page title="Topics" actions={actions}>
      {listing.view}
    </Page>
  );
}

function TopicTable({ rows }: { rows: TopicSummary[] }): JSX.Element {
  const { admin } = useSession();
  const described = useDescriptions(rows, (name, signal) => admin.describeTopic(name, { sizes: true, signal }));
  return (
    <Table
      label="Topics"
      rows={rows}
      columns={[
        { title: "Name", cell: ({ name }) => <a href={href(["topics", name])}>{name}</a> },
        { title: "Partitions", kind: "number wide", cell: ({ partitionCount }) => number(partitionCount) },
        { title: "Records", kind: "number", cell: ({ name }) => described(name, recordsIn) },
        { title: "Size", kind: "number", cell: ({ name }) => described(name, sizeOf) },
        { title: "Retention", kind: "number wide", cell: ({ name }) => described(name, retentionOf) },
        { title: "Created", kind: "number wide", cell: ({ createdAt }) => time(createdAt) },
      ]}
    />
  );
}
