import type { JSX } from "preact";
import { SECOND_MS } from "../../base/sizes.ts";
import type { QueueChanges, QueueDefinition } from "../../client/admin.ts";
import type { QueueDescription } from "../../client/api-types.ts";
import { AmountField, amountIn, UNITS } from "../components/amount-field.tsx";
import { Action } from "../components/dialog.tsx";
import { type Fields, numberIn } from "../components/form.ts";
import { Field } from "../components/layout.tsx";
import { go } from "../route.ts";

const TIMES = {
  visibilityTimeoutMs: "Visibility timeout",
  backoffMs: "First backoff",
  maxBackoffMs: "Longest backoff",
} as const;

function definitionOf(topic: string, fields: Fields): QueueDefinition {
  return {
    topic,
    maxAttempts: numberIn(fields.maxAttempts),
    ...Object.fromEntries(Object.keys(TIMES).map((name) => [name, amountIn(fields, name)])),
    deadLetterTopic: fields.discards ? null : fields.deadLetterTopic?.trim(),
  };
}

function SettingFields({ of: queue }: { of?: QueueDescription }): JSX.Element {
  return (
    <>
      <p>A setting that is left empty {queue ? "stays as it is" : "gets its default"}.</p>
      <Field label="Attempts">
        <input name="maxAttempts" type="number" min={1} defaultValue={queue?.maxAttempts} />
      </Field>
      {Object.entries(TIMES).map(([name, label]) => (
        <AmountField
          name={name}
          label={label}
          units={UNITS.time}
          value={queue?.[name as keyof typeof TIMES]}
          usualUnit={SECOND_MS}
        />
      ))}
      <Field label="Dead-letter topic">
        <input name="deadLetterTopic" spellcheck={false} defaultValue={queue?.deadLetterTopic ?? ""} />
      </Field>
      <label class="choice">
        <input name="discards" type="checkbox" defaultChecked={queue?.deadLetterTopic === null} /> Discard dead letters
        instead
      </label>
    </>
  );
}

export function CreateQueue(): JSX.Element {
  return (
    <Action
      label="Create queue"
      look="solid"
      title="Create a queue"
      submit="Create"
      send={({ admin }, { name = "", topic = "", ...fields }) =>
        admin.createQueue(name.trim(), definitionOf(topic.trim(), fields))
      }
      onDone={({ name }) => go(["queues", name])}
    >
      <Field label="Name">
        <input name="name" required spellcheck={false} autocomplete="off" />
      </Field>
      <Field label="Topic" hint="The queue begins at its earliest record.">
        <input name="topic" required spellcheck={false} />
      </Field>
      <SettingFields />
    </Action>
  );
}

export function ChangeQueue({ queue, onChanged }: { queue: QueueDescription; onChanged: () => void }): JSX.Element {
  /** Only those that were edited, so that nobody else's change is undone. */
  function changesIn(fields: Fields): QueueChanges {
    const given = Object.entries(definitionOf(queue.topic, fields));
    return Object.fromEntries(given.filter(([name, value]) => value !== queue[name as keyof QueueDescription]));
  }
  const warningOf = ({ discards }: Fields): string | undefined =>
    discards && queue.deadLetterTopic !== null ? "Messages that fail from now on cannot be sent back." : undefined;
  return (
    <Action
      label="Change settings"
      title={`Change queue ${queue.name}`}
      submit="Save"
      isSafeToRepeat
      check={warningOf}
      send={({ admin }, fields) => admin.alterQueue(queue.name, changesIn(fields))}
      onDone={onChanged}
    >
      <SettingFields of={queue} />
    </Action>
  );
}
