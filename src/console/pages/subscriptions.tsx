import type { JSX } from "preact";
import type { SubscriptionDescription } from "../../client/api-types.ts";
import { number, time } from "../format.ts";
import { type ListPage, listPages } from "../../client/list-pages.ts";
import { Listing, nameColumn, useRows } from "../components/listing.tsx";
import { Badge, Page } from "../components/layout.tsx";
import type { Column } from "../components/table.tsx";
import { href } from "../route.ts";
import { type Api, useSession } from "../session.ts";

const TONES = { paused: "plain", blocked: "warn", unreachable: "warn", retrying: "warn", active: "good" } as const;

export function SubscriptionState({ state }: Pick<SubscriptionDescription, "state">): JSX.Element {
  return <Badge tone={TONES[state]}>{state}</Badge>;
}

export function SourceLinks({ topics = [], queue }: Pick<SubscriptionDescription, "topics" | "queue">): JSX.Element {
  if (queue !== undefined) return <a href={href(["queues", queue])}>{queue}</a>;
  return <>{topics.map((topic, index) => [index > 0 && ", ", <a href={href(["topics", topic])}>{topic}</a>])}</>;
}

const COLUMNS: Column<SubscriptionDescription>[] = [
  nameColumn(["subscriptions"]),
  { title: "State", cell: ({ state }) => <SubscriptionState state={state} />, sortBy: ({ state }) => state },
  { title: "Source", cell: ({ topics, queue }) => <SourceLinks topics={topics} queue={queue} /> },
  {
    title: "Target",

    cell: ({ target }) => ("url" in target ? new URL(target.url).host : target.lambda.replace(/^.*?:function:/, "")),
  },
  {
    title: "Last error",
    cell: ({ lastError }) => lastError && time(lastError.at),
    sortBy: ({ lastError }) => lastError?.at ?? null,
    kind: "number",
  },
  { title: "Lag", kind: "number", cell: ({ lag }) => number(lag), sortBy: ({ lag }) => lag },
];

export function subscriptionPages(
  { transport }: Api,
  signal: AbortSignal,
): AsyncIterable<ListPage<SubscriptionDescription>> {
  return listPages(transport, "subscriptions", { path: "/v1/subscriptions", signal });
}

export function SubscriptionsPage(): JSX.Element {
  const session = useSession();
  const load = useRows("subscriptions", (signal) => subscriptionPages(session, signal));
  const advice =
    'A subscription delivers records to a webhook or a function. Make one with "bucketlog subscriptions create".';
  return (
    <Page title="Subscriptions">
      <Listing label="Subscriptions" load={load} columns={COLUMNS} advice={advice} />
    </Page>
  );
}
