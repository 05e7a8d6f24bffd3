import type { JSX } from "preact";
import { Badge, Page, Stats } from "../components/layout.tsx";
import { readRows } from "../components/listing.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { type Column, PagedTable, Table } from "../components/table.tsx";
import { type Finding, findingsIn, type Listings } from "../findings.ts";
import { number } from "../format.ts";
import { href } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { GROUP_COLUMNS, groupPages } from "./groups.tsx";
import { queuePages } from "./queues.tsx";
import { subscriptionPages } from "./subscriptions.tsx";
import { readTransactions } from "./transactions.tsx";

const MOST_BEHIND = 5;

function linkTo({ kind, name }: Finding): JSX.Element {
  if (kind === "damage") return <bdi>{name}</bdi>;
  return (
    <a href={kind === "transaction" ? href(["transactions"], { filter: name }) : href([`${kind}s`, name])}>{name}</a>
  );
}

const COLUMNS: Column<Finding>[] = [
  { title: "Name", cell: linkTo },
  { title: "Kind", cell: ({ kind }) => kind },
  {
    title: "State",
    cell: ({ isUrgent }) => <Badge tone={isUrgent ? "warn" : "plain"}>{isUrgent ? "failing" : "to check"}</Badge>,
  },
  { title: "Why", cell: ({ text }) => text },
];

async function readListings(api: Api, signal: AbortSignal): Promise<Listings & { isWhole: boolean }> {
  const all = await Promise.all([
    readRows(groupPages(api, signal)),
    readRows(queuePages(api, signal)),
    readRows(subscriptionPages(api, signal)),
    readTransactions(api, signal),
  ]);
  const [{ rows: groups }, { rows: queues }, { rows: subscriptions }, { rows: transactions }] = all;
  return {
    groups,
    queues,
    subscriptions,
    transactions,
    damaged: all.flatMap(({ damaged }) => damaged),
    isWhole: all.every(({ state }) => state === "whole"),
  };
}

export function OverviewPage(): JSX.Element {
  const session = useSession();
  const load = useLoad("overview", (signal) => readListings(session, signal));
  return (
    <Page title="Overview">
      <Loaded load={load}>{(listings) => <Overview listings={listings} />}</Loaded>
    </Page>
  );
}

function Overview({ listings }: { listings: Listings & { isWhole: boolean } }): JSX.Element {
  const { groups, queues, subscriptions, transactions, isWhole } = listings;
  const findings = findingsIn(listings, Date.now());
  const behind = groups.filter(({ lag }) => lag > 0).sort((left, right) => right.lag - left.lag);
  const counts = { Groups: groups, Queues: queues, Subscriptions: subscriptions, "Open transactions": transactions };
  return (
    <>
      <Stats of={Object.fromEntries(Object.entries(counts).map(([name, { length }]) => [name, number(length)]))} />
      {!isWhole && (
        <p class="note warn">There are more than the console lists, and the rest have not been looked at.</p>
      )}
      <h2>Needs attention</h2>
      {findings.length === 0 ? (
        <Empty title="Nothing needs attention">
          That goes for the groups, queues, subscriptions and transactions that this key may see. The records are under{" "}
          <a href={href(["topics"])}>topics</a>.
        </Empty>
      ) : (
        <PagedTable label="Findings" rows={findings} columns={COLUMNS} />
      )}
      {behind.length > 0 && (
        <>
          <h2>
            Furthest behind{" "}
            <a href={href(["groups"], { sort: "-Lag" })}>
              <small>all groups by lag</small>
            </a>
          </h2>
          <Table
            label="Groups"
            rows={behind.slice(0, MOST_BEHIND)}
            columns={GROUP_COLUMNS}
            keyOf={({ name }) => name}
          />
        </>
      )}
    </>
  );
}
