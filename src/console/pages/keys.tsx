import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { HOUR_MS } from "../../base/sizes.ts";
import type { KeyDescription } from "../../client/api-types.ts";
import { listPages } from "../../client/list-pages.ts";
import { AccessPage, PermissionList, PermissionsField, permissionsIn } from "../components/access.tsx";
import { Action } from "../components/dialog.tsx";
import type { Fields } from "../components/form.ts";
import { Badge, Field, None } from "../components/layout.tsx";
import { Listing, useRows } from "../components/listing.tsx";
import type { Column } from "../components/table.tsx";
import { time } from "../format.ts";
import { type Api, useSession } from "../session.ts";
import { REFRESH_MS } from "../use-load.ts";
import { instantOf, zoneInUse } from "../zone.ts";

type NewSecret = KeyDescription & { key: string };

const COLUMNS: Column<KeyDescription>[] = [
  { title: "Name", cell: ({ name }) => name, sortBy: ({ name }) => name },
  { title: "Id", cell: ({ id }) => <span class="data">{id}</span> },
  { title: "Permissions", cell: ({ permissions }) => <PermissionList of={permissions} /> },
  { title: "State", cell: stateOf },
  {
    title: "Expires",
    kind: "number",
    cell: ({ expiresAt }) => (expiresAt ? time(expiresAt) : <None>never</None>),
  },
  { title: "Last used", kind: "number", cell: ({ lastUsedAt }) => (lastUsedAt ? time(lastUsedAt) : <None />) },
];

function isActive({ revokedAt, expiresAt }: KeyDescription): boolean {
  return revokedAt === null && (expiresAt ?? Infinity) > Date.now();
}

function stateOf(key: KeyDescription): JSX.Element {
  if (!isActive(key)) return <Badge>{key.revokedAt === null ? "expired" : "revoked"}</Badge>;
  return key.earlierSecrets?.length ? <Badge tone="warn">rotating</Badge> : <Badge tone="good">active</Badge>;
}

function create({ admin }: Api, { name = "", permissions, expires }: Fields): Promise<NewSecret> {
  return admin.createKey(name, {
    permissions: permissionsIn(permissions),
    expiresAt: expires === undefined ? undefined : instantOf(expires),
  });
}

/** A new secret may end this tab's own access, so the page never refreshes by itself, and loads nothing until that is copied. */
export function KeysPage(): JSX.Element {
  const { transport } = useSession();
  const [secret, setSecret] = useState<NewSecret>();
  const load = useRows(
    "keys",
    (signal) => listPages<KeyDescription>(transport, "keys", { path: "/v1/keys", signal }),
    REFRESH_MS.never,
  );
  function changed(added?: NewSecret): void {
    setSecret(added);
    if (!added) load.reload();
  }
  const actions = (
    <Action label="Create key" look="solid" title="Create a key" submit="Create" send={create} onDone={changed}>
      <Field label="Name">
        <input name="name" required spellcheck={false} autocomplete="off" />
      </Field>
      <PermissionsField />
      <Field label="Expires" hint={`In ${zoneInUse()}. Without it, the key works until it is revoked.`}>
        <input name="expires" type="datetime-local" />
      </Field>
    </Action>
  );
  return (
    <AccessPage title="Keys" actions={!secret && actions}>
      {secret ? (
        <div class="card" role="status">
          <p>Copy the secret of {secret.name} now. It is shown only this once.</p>
          <pre>{secret.key}</pre>
          <button onClick={() => changed()}>Done</button>
        </div>
      ) : (
        <Listing
          label="Keys"
          load={load}
          keyOf={({ id }) => id}
          columns={[...COLUMNS, { title: "Actions", cell: (key) => <KeyActions of={key} onChange={changed} /> }]}
          advice="From the first key on, every request needs one. The first must have admin:cluster."
        />
      )}
    </AccessPage>
  );
}

function KeyActions({ of: key, onChange }: { of: KeyDescription; onChange: (added?: NewSecret) => void }): JSX.Element {
  const rotate = ({ admin }: Api, { overlapHours }: Fields): Promise<NewSecret> =>
    admin.rotateKey(key.id, { overlapMs: Math.round(Number(overlapHours) * HOUR_MS) });
  return (
    <div class="actions">
      {isActive(key) && (
        <Action
          label="Rotate"
          look="small"
          title={`Rotate key ${key.name}`}
          submit="Rotate key"
          send={rotate}
          onDone={onChange}
        >
          <Field label="Overlap, hours" hint="How long its earlier secrets go on working.">
            <input name="overlapHours" type="number" required min={0} step="any" defaultValue="24" />
          </Field>
        </Action>
      )}
      {key.revokedAt === null && (
        <Action
          label="Revoke"
          look="small danger"
          title={`Revoke key ${key.name}?`}
          submit="Revoke key"
          isDestructive
          isSafeToRepeat
          send={({ admin }) => admin.revokeKey(key.id)}
          onDone={() => onChange()}
        >
          <p>Every process refuses it within five seconds. This cannot be undone.</p>
        </Action>
      )}
    </div>
  );
}
