import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { GroupPage } from "./pages/group.tsx";
import { GroupsPage } from "./pages/groups.tsx";
import { KeysPage } from "./pages/keys.tsx";
import { MqttSessionPage, MqttSessionsPage } from "./pages/mqtt-sessions.tsx";
import { OverviewPage } from "./pages/overview.tsx";
import { QueuePage } from "./pages/queue.tsx";
import { QueuesPage } from "./pages/queues.tsx";
import { RecordPage } from "./pages/record.tsx";
import { ReferencePage } from "./pages/api-reference.tsx";
import { RolesPage } from "./pages/roles.tsx";
import { SchemasPage, SubjectPage } from "./pages/schemas.tsx";
import { ServersPage } from "./pages/servers.tsx";
import { SubscriptionPage } from "./pages/subscription.tsx";
import { SubscriptionsPage } from "./pages/subscriptions.tsx";
import { TopicPage } from "./pages/topic.tsx";
import { TopicsPage } from "./pages/topics.tsx";
import { TransactionsPage } from "./pages/transactions.tsx";
import { OverlayHost } from "./components/overlays.tsx";
import { Page } from "./components/layout.tsx";
import { Empty } from "./components/load-states.tsx";
import { amend, href, type Query, type Route, useRoute } from "./route.ts";
import { useSession } from "./session.ts";
import { switchTheme } from "./theme.ts";
import { OWN_ZONE, zoneInUse } from "./zone.ts";

interface Section {
  label: string;
  /** The permission on the cluster without which it has nothing to show. */
  access?: "read" | "admin";
  /** `path` is what follows the section's name. */
  pageOf: (path: string[], query: Query) => JSX.Element;
}

function topicPageOf([name, tab, partition, offset]: string[], query: Query): JSX.Element {
  if (name && tab === "records" && partition && offset)
    return <RecordPage topic={name} partition={partition} offset={offset} query={query} />;
  return name ? <TopicPage name={name} tab={tab} query={query} /> : <TopicsPage />;
}

const SECTIONS = new Map<string, Section>([
  ["overview", { label: "Overview", pageOf: () => <OverviewPage /> }],
  ["topics", { label: "Topics", pageOf: topicPageOf }],
  ["groups", { label: "Groups", pageOf: ([name]) => (name ? <GroupPage name={name} /> : <GroupsPage />) }],
  ["queues", { label: "Queues", pageOf: ([name]) => (name ? <QueuePage name={name} /> : <QueuesPage />) }],
  [
    "subscriptions",
    { label: "Subscriptions", pageOf: ([name]) => (name ? <SubscriptionPage name={name} /> : <SubscriptionsPage />) },
  ],
  [
    "schemas",
    {
      label: "Schemas",
      pageOf: ([name], query) => (name ? <SubjectPage name={name} query={query} /> : <SchemasPage />),
    },
  ],
  ["transactions", { label: "Transactions", pageOf: () => <TransactionsPage /> }],
  [
    "mqtt",
    {
      label: "MQTT",
      access: "read",
      pageOf: ([id]) => (id ? <MqttSessionPage clientId={id} /> : <MqttSessionsPage />),
    },
  ],
  ["servers", { label: "Servers", access: "read", pageOf: () => <ServersPage /> }],
  ["keys", { label: "Keys", access: "admin", pageOf: ([name]) => (name === "roles" ? <RolesPage /> : <KeysPage />) }],
  ["api", { label: "API", pageOf: ([name]) => <ReferencePage chosen={name} /> }],
]);
const HOME = "overview";

function CurrentPage({ route: { path, query } }: { route: Route }): JSX.Element {
  const { grants } = useSession();
  const [name = HOME, ...rest] = path;
  const section = SECTIONS.get(name);
  if (section && (!section.access || grants.allow(section.access, "cluster"))) return section.pageOf(rest, query);
  if (section)
    return (
      <Page title={section.label}>
        <Empty title="This key may not see this page">It needs the permission {section.access}:cluster.</Empty>
      </Page>
    );
  return (
    <Page title="Not found">
      <Empty title="There is no such page">
        <a href={href(["topics"])}>Go to the topics</a>
      </Empty>
    </Page>
  );
}

function focusSearch(event: KeyboardEvent): void {
  const field = document.querySelector<HTMLInputElement>('input[type="search"]');
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !field) return;
  if (event.target instanceof Element && event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  field.select();
  field.focus();
}

export function Shell({ signOut }: { signOut: () => void }): JSX.Element {
  const { hasKey } = useSession();
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    addEventListener("keydown", focusSearch);
    return () => removeEventListener("keydown", focusSearch);
  }, []);
  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current?.querySelector("h1")?.focus()}>
        Skip to the page
      </button>
      <header class="side">
        <a class="brand" href={href([HOME])}>
          <img src="console/icon.svg" alt="" />
          Bucketlog
        </a>
        <nav aria-label="Sections">
          {Array.from(SECTIONS, ([section, { label }]) => (
            <a href={href([section])} aria-current={section === (route.path[0] ?? HOME) ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        <div class="actions">
          <button class="small" onClick={switchTheme}>
            Theme
          </button>
          {hasKey && (
            <button class="small" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      <main ref={main}>
        <OverlayHost page={route.path.join("/")}>
          <CurrentPage key={route.path[0] === "api" ? "api" : route.path.slice(0, 2).join("/")} route={route} />
        </OverlayHost>
        <p class="zone">
          Times are in {zoneInUse()}
          {zoneInUse() !== OWN_ZONE && (
            <>
              , as in the link.{" "}
              <button class="small" onClick={() => amend({ zone: OWN_ZONE })}>
                Use {OWN_ZONE}
              </button>
            </>
          )}
        </p>
      </main>
    </div>
  );
}
