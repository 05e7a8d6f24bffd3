import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { required } from "../../base/errors.ts";
import { randomId } from "../../client/produce-request.ts";
import { Producer } from "../../client/producer.ts";
import type { Header } from "../../client/records.ts";
import type { Placement } from "../../client/api-types.ts";
import { FormDialog, Opener } from "../components/dialog.tsx";
import { type Fields, numberIn } from "../components/form.ts";
import { Field } from "../components/layout.tsx";
import { isJson } from "../payload.ts";
import type { Api } from "../session.ts";

function headersIn(text: string): Header[] {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error("Each line of the headers must be name=value.");
      return { key: line.slice(0, at), value: line.slice(at + 1) };
    });
}

function valueIn({ format, value = "" }: Fields): string | Uint8Array | null {
  if (format === "tombstone") return null;
  if (format === "json" && !isJson(value)) throw new Error("The value is not valid JSON.");
  if (format !== "hex") return value;
  const digits = value.replace(/\s/g, "");
  if (digits.length % 2 === 1 || /[^\da-f]/i.test(digits))
    throw new Error("The value must be pairs of hexadecimal digits.");
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

interface ProduceProps {
  topic: string;
  onProduced: (placement: Placement) => void;
}

export function ProduceAction(props: ProduceProps): JSX.Element {
  return (
    <Opener label="Produce" look="solid">
      {(close) => <ProduceDialog {...props} onClose={close} />}
    </Opener>
  );
}

/** Each record that is typed in the dialog keeps one idempotency key, however often it is sent. */
function ProduceDialog({ topic, onProduced, onClose }: ProduceProps & { onClose: () => void }): JSX.Element {
  const [keys] = useState(new Map<string, string>());
  const keyOf = (fields: Fields): string => keys.get(JSON.stringify(fields)) ?? randomId();
  function keepKey(fields: Fields): undefined {
    keys.set(JSON.stringify(fields), keyOf(fields));
  }
  async function produce({ transport }: Api, fields: Fields): Promise<Placement> {
    const { key, headers = "", partition, delayMs, priority } = fields;
    const asItIs = { serialize: (value: string | Uint8Array) => value, deserialize: (bytes: Uint8Array) => bytes };
    const numbers = { partition: numberIn(partition), delayMs: numberIn(delayMs), priority: numberIn(priority) };
    const record = { key, value: valueIn(fields), headers: headersIn(headers), ...numbers };
    const producer = new Producer<string | Uint8Array, string>(transport, topic, { value: asItIs });
    const [placement] = await producer.append([record], { idempotencyKey: keyOf(fields) });
    return required(placement, "a placement");
  }
  return (
    <FormDialog
      title={`Produce a record to ${topic}`}
      submit="Produce record"
      isSafeToRepeat
      check={keepKey}
      send={produce}
      onDone={onProduced}
      onClose={onClose}
    >
      <Field label="Value">
        <textarea name="value" rows={6} spellcheck={false} />
      </Field>
      <div class="row">
        <Field label="Format">
          <select name="format">
            <option value="text">Text</option>
            <option value="json">JSON</option>
            <option value="hex">Hex</option>
            <option value="tombstone">Tombstone</option>
          </select>
        </Field>
        <Field label="Key">
          <input name="key" placeholder="None" spellcheck={false} />
        </Field>
        <Field label="Partition">
          <input name="partition" type="number" min={0} placeholder="By key" />
        </Field>
      </div>
      <Field label="Headers">
        <textarea name="headers" rows={2} placeholder="name=value, one on each line" spellcheck={false} />
      </Field>
      <div class="row">
        <Field label="Delay in queues, ms">
          <input name="delayMs" type="number" min={0} placeholder="0" />
        </Field>
        <Field label="Priority in queues">
          <input name="priority" type="number" min={0} max={9} placeholder="0" />
        </Field>
      </div>
    </FormDialog>
  );
}
