import type { JSX } from "preact";
import type { Config } from "../../client/admin.ts";
import { duration, size } from "../format.ts";
import type { Api } from "../session.ts";
import { AmountField, amountIn, UNITS } from "./amount-field.tsx";
import { Action } from "./dialog.tsx";
import type { Fields } from "./form.ts";
import { Badge, Field, None } from "./layout.tsx";
import { type Column, Table } from "./table.tsx";

type Setting = [name: string, value: string];

export interface SettingsEditor {
  save: (api: Api, config: Config) => Promise<unknown>;
  /** What the change would delete, if anything. A null value restores the default. */
  warningOf: (name: string, value: string | null) => Promise<string | undefined> | string | undefined;
  onSaved: () => void;
}

interface SettingsProps {
  of: { config: Record<string, string>; overridden: string[]; inert?: string[] };
  editor?: SettingsEditor;
}

function unitsOf(name: string): Record<string, number> | undefined {
  return name.endsWith(".ms") ? UNITS.time : name.endsWith(".bytes") ? UNITS.size : undefined;
}

function meaningOf([name, text]: Setting): string {
  const value = Number(text);
  if (!unitsOf(name) || value === 0) return "";
  if (value < 0 || value > Number.MAX_SAFE_INTEGER) return "no limit";
  return name.endsWith("ms") ? duration(value) : size(value);
}

function ChangeAction({ setting: [name, value], editor }: { setting: Setting; editor: SettingsEditor }): JSX.Element {
  const [units, hint] = [unitsOf(name), "Leave it empty for the default."];
  const valueIn = (fields: Fields): string | null =>
    (units ? amountIn(fields, "value")?.toString() : fields.value?.trim()) || null;
  return (
    <Action
      label="Change"
      look="small"
      title={`Change ${name}`}
      submit="Save"
      isSafeToRepeat
      check={(fields) => editor.warningOf(name, valueIn(fields))}
      send={(api, fields) => editor.save(api, { [name]: valueIn(fields) })}
      onDone={editor.onSaved}
    >
      {units ? (
        <AmountField
          name="value"
          label="Value"
          units={units}
          value={Number(value)}
          mayBeUnlimited={/^(?:log\.)?retention\./.test(name)}
          hint={hint}
        />
      ) : (
        <Field label="Value" hint={hint}>
          <input name="value" defaultValue={value} spellcheck={false} />
        </Field>
      )}
    </Action>
  );
}

export function SettingsTable({ of: { config, overridden, inert = [] }, editor }: SettingsProps): JSX.Element {
  const sourceOf = ([name]: Setting): JSX.Element =>
    inert.includes(name) ? (
      <Badge tone="warn">no effect</Badge>
    ) : overridden.includes(name) ? (
      <Badge tone="good">set</Badge>
    ) : (
      <None>default</None>
    );
  const columns: Column<Setting>[] = [
    { title: "Setting", cell: ([name]) => <code>{name}</code> },
    { title: "Value", cell: ([, value]) => <code>{value}</code> },
    { title: "Meaning", cell: meaningOf },
    { title: "Source", cell: sourceOf },
  ];
  if (editor)
    columns.push({
      title: "Action",
      kind: "number",
      cell: (setting) => <ChangeAction setting={setting} editor={editor} />,
    });
  return <Table label="Settings" rows={Object.entries(config).sort()} columns={columns} keyOf={([name]) => name} />;
}
