import type { JSX } from "preact";
import type { GroupSummary, GroupWithLag } from "../../client/api-types.ts";
import { type ListPage, listPages } from "../../client/list-pages.ts";
import { Badge, None, Page } from "../components/layout.tsx";
import { Listing, nameColumn, useRows } from "../components/listing.tsx";
import type { Column } from "../components/table.tsx";
import { number } from "../format.ts";
import { type Api, useSession } from "../session.ts";

const TONES = { empty: "plain", stable: "good", rebalancing: "warn" } as const;

interface GroupLag {
  lag: number;
  isLagComplete?: boolean;
}

export function GroupState({ state }: Pick<GroupSummary, "state">): JSX.Element {
  return <Badge tone={TONES[state]}>{state}</Badge>;
}

/** Null if nothing is known of it. */
export function knownLagOf({ lag, isLagComplete }: GroupLag): number | null {
  return isLagComplete === false && lag === 0 ? null : lag;
}

export function Lag({ of: group }: { of: GroupLag }): JSX.Element {
  if (knownLagOf(group) === null) return <None>unknown</None>;
  return <>{`${group.isLagComplete === false ? "at least " : ""}${number(group.lag)}`}</>;
}

export function groupPages({ transport }: Api, signal: AbortSignal): AsyncIterable<ListPage<GroupWithLag>> {
  return listPages(transport, "groups", { path: "/v1/groups", query: { lag: "true" }, signal });
}

export const GROUP_COLUMNS: Column<GroupWithLag>[] = [
  nameColumn(["groups"]),
  { title: "State", cell: ({ state }) => <GroupState state={state} />, sortBy: ({ state }) => state },
  { title: "Topics", cell: ({ topics }) => topics.join(", ") },
  {
    title: "Members",
    kind: "number",
    cell: ({ memberCount }) => number(memberCount),
    sortBy: ({ memberCount }) => memberCount,
  },
  { title: "Lag", kind: "number", cell: (group) => <Lag of={group} />, sortBy: knownLagOf },
];

export function GroupsPage(): JSX.Element {
  const session = useSession();
  const load = useRows("groups", (signal) => groupPages(session, signal));
  return (
    <Page title="Groups">
      <Listing
        label="Groups"
        load={load}
        columns={GROUP_COLUMNS}
        advice="A group appears when its first consumer joins, over HTTP or as a Kafka client."
      />
    </Page>
  );
}
