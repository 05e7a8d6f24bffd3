import type { JSX } from "preact";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { QueueDescription } from "../../client/api-types.ts";
import { type ListPage, listPages } from "../../client/list-pages.ts";
import { Badge, Page } from "../components/layout.tsx";
import { Listing, nameColumn, useRows } from "../components/listing.tsx";
import type { Column } from "../components/table.tsx";
import { number } from "../format.ts";
import { href } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { CreateQueue } from "./queue-settings.tsx";

function countColumn(title: string, name: keyof QueueDescription["counts"]): Column<QueueDescription> {
  return { title, kind: "number", cell: ({ counts }) => number(counts[name]), sortBy: ({ counts }) => counts[name] };
}

const COLUMNS: Column<QueueDescription>[] = [
  nameColumn(["queues"]),
  { title: "Topic", cell: ({ topic }) => <a href={href(["topics", topic])}>{topic}</a> },
  countColumn("Ready", "ready"),
  countColumn("In flight", "inFlight"),
  countColumn("Delayed", "delayed"),
  {
    ...countColumn("Dead", "dead"),
    cell: ({ counts: { dead } }) => (dead > 0 ? <Badge tone="warn">{number(dead)}</Badge> : 0),
  },
];

export function queuePages({ transport }: Api, signal: AbortSignal): AsyncIterable<ListPage<QueueDescription>> {
  return listPages(transport, "queues", { path: "/v1/queues", signal });
}

export function QueuesPage(): JSX.Element {
  const session = useSession();
  const load = useRows("queues", (signal) => queuePages(session, signal));
  return (
    <Page title="Queues" actions={session.grants.allow(...NEEDS.manageQueue) && <CreateQueue />}>
      <Listing
        label="Queues"
        load={load}
        columns={COLUMNS}
        advice="A queue hands a topic's records to workers one by one, with retries and dead letters."
      />
    </Page>
  );
}
