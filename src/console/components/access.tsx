// What the pages for keys and for roles share.
import type { ComponentChildren, JSX } from "preact";
import { formatPermission, parsePermission, type Permission } from "../../auth/permissions.ts";
import { href } from "../route.ts";
import { Field, Page } from "./layout.tsx";

const TABS = { Keys: href(["keys"]), Roles: href(["keys", "roles"]) };

interface AccessPageProps {
  title: keyof typeof TABS;
  actions: ComponentChildren;
  children: ComponentChildren;
}

export function AccessPage({ title, actions, children }: AccessPageProps): JSX.Element {
  return (
    <Page title={title} actions={actions}>
      <nav class="tabs" aria-label="Keys and roles">
        {Object.entries(TABS).map(([label, link]) => (
          <a href={link} aria-current={label === title ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      {children}
    </Page>
  );
}

export function PermissionList({ of }: { of: readonly Permission[] }): JSX.Element {
  return (
    <>
      {of.map((permission) => (
        <div class="data">{formatPermission(permission)}</div>
      ))}
    </>
  );
}

export function PermissionsField(): JSX.Element {
  return (
    <Field
      label="Permissions"
      hint="One on each line, such as read:topic:orders, write:queue:mail-*, write:subscription:billing or admin:cluster."
    >
      <textarea name="permissions" required rows={4} spellcheck={false} />
    </Field>
  );
}

export function permissionsIn(text = ""): Permission[] {
  const lines = text.split("\n").map((line) => line.trim());
  return lines.filter(Boolean).map((line) => {
    const permission = parsePermission(line);
    if (!permission) throw new Error(`"${line}" is not a permission. It must be like read:topic:orders.`);
    return permission;
  });
}
