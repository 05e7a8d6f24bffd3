import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { sum } from "../../base/sizes.ts";
import type { TopicDescription, TopicSummary } from "../../client/api-types.ts";
import { listPages } from "../../client/list-pages.ts";
import { AmountField, amountIn, UNITS } from "../components/amount-field.tsx";
import { useDescriptions } from "../components/descriptions.tsx";
import { Action } from "../components/dialog.tsx";
import { type Fields, numberIn } from "../components/form.ts";
import { Field, Page } from "../components/layout.tsx";
import { Listing, nameColumn, useRows } from "../components/listing.tsx";
import { shortRetentionWarning } from "../deletion-warnings.ts";
import { duration, number, size, time } from "../format.ts";
import { go } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { REFRESH_MS } from "../use-load.ts";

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

export function TopicsPage(): JSX.Element {
  const { admin, transport, grants } = useSession();
  const load = useRows(
    "topics",
    (signal) => listPages<TopicSummary>(transport, "topics", { path: "/v1/topics", signal }),
    REFRESH_MS.costly,
  );
  const [shown, setShown] = useState<TopicSummary[]>([]);
  const described = useDescriptions(shown, (name, signal) => admin.describeTopic(name, { sizes: true, signal }));
  return (
    <Page title="Topics" actions={grants.allow("create", "topic") && <CreateTopic />}>
      <Listing
        label="Topics"
        load={load}
        advice="A topic is an ordered log of records. Those that this key may see appear here."
        onShown={setShown}
        columns={[
          nameColumn(["topics"]),
          {
            title: "Partitions",
            kind: "number",
            cell: ({ partitionCount }) => number(partitionCount),
            sortBy: ({ partitionCount }) => partitionCount,
          },
          { title: "Records", kind: "number", cell: ({ name }) => described(name, recordsIn) },
          { title: "Size", kind: "number", cell: ({ name }) => described(name, sizeOf) },
          { title: "Retention", kind: "number", cell: ({ name }) => described(name, retentionOf) },
          {
            title: "Created",
            kind: "number",
            cell: ({ createdAt }) => time(createdAt),
            sortBy: ({ createdAt }) => createdAt,
          },
        ]}
      />
    </Page>
  );
}

function create({ admin }: Api, fields: Fields): Promise<TopicDescription> {
  const [{ name = "", partitions, policy }, retentionMs] = [fields, amountIn(fields, "retention")];
  const config = {
    ...(policy && { "cleanup.policy": policy }),
    ...(retentionMs !== undefined && { "retention.ms": retentionMs }),
  };
  return admin.createTopic(name.trim(), { partitions: numberIn(partitions), config });
}

function CreateTopic(): JSX.Element {
  return (
    <Action
      label="Create topic"
      look="solid"
      title="Create a topic"
      submit="Create"
      check={(fields) => shortRetentionWarning(amountIn(fields, "retention"))}
      send={create}
      onDone={({ name }) => go(["topics", name])}
    >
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
      <AmountField
        name="retention"
        label="Retention"
        units={UNITS.time}
        mayBeUnlimited
        hint="Leave it empty for the cluster's default."
      />
    </Action>
  );
}
