import type { JSX } from "preact";
import type { MqttSession } from "../../client/api-types.ts";
import { listPages } from "../../client/list-pages.ts";
import { DeleteAction } from "../components/dialog.tsx";
import { Badge, None, Page, Pairs } from "../components/layout.tsx";
import { Listing, mapPages, nameColumn, useRows } from "../components/listing.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { type Column, PagedTable } from "../components/table.tsx";
import { number, shortId, time } from "../format.ts";
import { href } from "../route.ts";
import { useSession } from "../session.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";

function State({ connected }: Pick<MqttSession, "connected">): JSX.Element {
  return <Badge tone={connected ? "good" : "plain"}>{connected ? "connected" : "away"}</Badge>;
}

const lastChangeOf = ({ connectedAt, disconnectedAt }: MqttSession): number => disconnectedAt ?? connectedAt;

const COLUMNS: Column<MqttSession & { name: string }>[] = [
  nameColumn(["mqtt"], "Client id"),
  { title: "State", cell: State, sortBy: ({ connected }) => Number(connected) },
  { title: "Address", cell: ({ address }) => address },
  { title: "Subscriptions", kind: "number", cell: ({ subscriptions }) => number(subscriptions.length) },
  { title: "Since", kind: "number", cell: (session) => time(lastChangeOf(session)), sortBy: lastChangeOf },
];

export function MqttSessionsPage(): JSX.Element {
  const { transport } = useSession();
  const pagesOf = (signal: AbortSignal) =>
    mapPages(listPages<MqttSession>(transport, "sessions", { path: "/v1/mqtt/sessions", signal }), (one) => [
      { ...one, name: one.clientId },
    ]);
  return (
    <Page title="MQTT sessions">
      <Listing
        label="MQTT sessions"
        load={useRows("sessions", pagesOf, REFRESH_MS.costly)}
        columns={COLUMNS}
        advice="A session appears when a client connects to a server that has --mqtt-port."
      />
    </Page>
  );
}

export function MqttSessionPage({ clientId }: { clientId: string }): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad(clientId, (signal) => admin.describeMqttSession(clientId, { signal }));
  const actions = load.value && grants.allow("admin", "cluster") && (
    <DeleteAction
      kind="session"
      name={clientId}
      remove={(api) => api.admin.deleteMqttSession(clientId)}
      then={["mqtt"]}
    >
      Its connection is closed without its will, and it loses its subscriptions and what it has yet to receive.
    </DeleteAction>
  );
  return (
    <Page title={clientId} trail={[["MQTT sessions", href(["mqtt"])]]} actions={actions}>
      <Loaded load={load}>{(session) => <SessionView session={session} />}</Loaded>
    </Page>
  );
}

function SessionView({ session }: { session: MqttSession }): JSX.Element {
  const { connected, persistent, server, address, caller, expiresAt, hasWill, inFlight, subscriptions } = session;
  return (
    <>
      <Pairs
        of={{
          State: <State connected={connected} />,
          Since: time(lastChangeOf(session)),
          Address: address,
          Server: server === null ? undefined : <a href={href(["servers"])}>{shortId(server)}</a>,
          Key: caller ?? <None />,
          Ends: !persistent
            ? "With its connection"
            : expiresAt !== null
              ? time(expiresAt)
              : connected
                ? "Not with its connection"
                : "Never",
          Will: hasWill ? "It has one" : <None />,
          "In flight when last saved": number(inFlight),
        }}
      />
      <h2>Subscriptions</h2>
      {subscriptions.length === 0 ? (
        <Empty title="None is stored">
          {!persistent && "A session that is not persistent keeps them in its server's memory."}
        </Empty>
      ) : (
        <PagedTable
          label="Subscriptions"
          rows={subscriptions}
          columns={[
            { title: "Filter", cell: ({ filter }) => <bdi class="data">{filter}</bdi> },
            { title: "QoS", kind: "number", cell: ({ qos }) => qos },
          ]}
        />
      )}
    </>
  );
}
