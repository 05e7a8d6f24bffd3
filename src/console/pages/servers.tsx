import type { JSX } from "preact";
import type { ClusterDescription } from "../../client/api-types.ts";
import { shortId, time } from "../format.ts";
import { Badge, None, Page } from "../components/layout.tsx";
import { type SettingsEditor, SettingsTable } from "../components/settings.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { Table } from "../components/table.tsx";
import { clusterWarning } from "../deletion-warnings.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";

export function ServersPage(): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad("cluster", (signal) => admin.describeCluster({ signal }));
  const editorOf = ({ config }: ClusterDescription): SettingsEditor => ({
    save: (api, changes) => api.admin.alterCluster({ config: changes }),
    warningOf: (name, value) => clusterWarning(config, name, value),
    onSaved: load.reload,
  });
  return (
    <Page title="Servers">
      <Loaded load={load}>
        {(cluster) => (
          <>
            <ClusterView {...cluster} />
            <h2>Defaults for topics</h2>
            <SettingsTable of={cluster} editor={grants.allow("admin", "cluster") ? editorOf(cluster) : undefined} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function ClusterView({ servers, leases }: ClusterDescription): JSX.Element {
  const idOf = ({ id }: { id: string }): JSX.Element => (
    <span class="data" title={id}>
      {shortId(id)}
    </span>
  );
  return (
    <>
      {servers.length === 0 ? (
        <Empty title="No servers are running">
          Functions serve HTTP without any. Only Kafka, MQTT and AMQP clients need one.
        </Empty>
      ) : (
        <Table
          label="Servers"
          rows={servers}
          columns={[
            { title: "Server", cell: idOf },
            { title: "Name", cell: ({ name }) => name },
            { title: "HTTP", cell: ({ url }) => url ?? <None /> },
            {
              title: "Kafka",

              cell: ({ kafka }) => (kafka ? `${kafka.host}:${kafka.port}` : <None>off</None>),
            },
            { title: "Started", kind: "number", cell: ({ startedAt }) => time(startedAt) },
          ]}
        />
      )}
      <h2>
        Leases <small>they decide who does maintenance, and no record's safety rests on one</small>
      </h2>
      {leases.length === 0 ? (
        <Empty title="Nobody holds a lease">A maintenance run takes one only while it has work.</Empty>
      ) : (
        <Table
          label="Leases"
          rows={leases}
          columns={[
            { title: "Holder", cell: idOf },
            { title: "Role", cell: ({ role }) => <Badge tone={role === "server" ? "good" : "plain"}>{role}</Badge> },
            { title: "Since", kind: "number", cell: ({ startedAt }) => time(startedAt) },
            { title: "Expires", kind: "number", cell: ({ expiresAt }) => time(expiresAt) },
          ]}
        />
      )}
    </>
  );
}
