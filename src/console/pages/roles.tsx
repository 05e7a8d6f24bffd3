import type { JSX } from "preact";
import type { RoleDescription } from "../../client/api-types.ts";
import { listPages } from "../../client/list-pages.ts";
import { AccessPage, PermissionList, PermissionsField, permissionsIn } from "../components/access.tsx";
import { Action } from "../components/dialog.tsx";
import type { Fields } from "../components/form.ts";
import { Field } from "../components/layout.tsx";
import { Listing, mapPages, useRows } from "../components/listing.tsx";
import type { Column } from "../components/table.tsx";
import { type Api, useSession } from "../session.ts";
import { REFRESH_MS } from "../use-load.ts";

/** One grant. Its `name`, by which the listing is filtered, is the role's ARN. */
type Row = RoleDescription["grants"][number] & { name: string };

const COLUMNS: Column<Row>[] = [
  { title: "Role", cell: ({ name }) => <span class="data">{name}</span> },
  { title: "Grant", cell: ({ id }) => id },
  { title: "Permissions", cell: ({ permissions }) => <PermissionList of={permissions} /> },
];

function grant({ admin }: Api, { arn = "", grantId = "", permissions }: Fields): Promise<unknown> {
  return admin.grantRole(arn.trim(), { grantId, permissions: permissionsIn(permissions) });
}

export function RolesPage(): JSX.Element {
  const { transport } = useSession();
  const load = useRows(
    "roles",
    (signal) =>
      mapPages(listPages<RoleDescription>(transport, "roles", { path: "/v1/roles", signal }), ({ arn, grants }) =>
        grants.map((one): Row => ({ ...one, name: arn })),
      ),
    REFRESH_MS.costly,
  );
  function withdrawal({ name, id }: Row): JSX.Element {
    return (
      <Action
        label="Withdraw"
        look="small danger"
        title={`Withdraw grant ${id}?`}
        submit="Withdraw grant"
        isDestructive
        isSafeToRepeat
        send={({ admin }) => admin.withdrawGrant(name, { grantId: id })}
        onDone={load.reload}
      >
        <p>
          <span class="data">{name}</span> loses it within five seconds, and keeps its other grants.
        </p>
      </Action>
    );
  }
  const actions = (
    <Action
      label="Add grant"
      look="solid"
      title="Give a role a grant"
      submit="Grant"
      isSafeToRepeat
      send={grant}
      onDone={load.reload}
    >
      <Field label="ARN" hint="Of an IAM role or user.">
        <input name="arn" required spellcheck={false} autocomplete="off" />
      </Field>
      <Field label="Grant id" hint="It replaces any grant that the role has with this id.">
        <input name="grantId" required spellcheck={false} defaultValue="manual" />
      </Field>
      <PermissionsField />
    </Action>
  );
  return (
    <AccessPage title="Roles" actions={actions}>
      <Listing
        label="Roles"
        load={load}
        keyOf={({ name, id }) => `${name} ${id}`}
        columns={[...COLUMNS, { title: "Actions", cell: withdrawal }]}
        advice="On a function URL with iamAuth, an IAM role that has a grant needs no key."
      />
    </AccessPage>
  );
}
