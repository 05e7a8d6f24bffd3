import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../base/errors.ts";
import { curlOf } from "../curl.ts";
import { go } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { type Fields, fieldsOf, withFields } from "./form.ts";
import { Field } from "./layout.tsx";
import { Problem } from "./load-states.tsx";
import { Outage, useOverlays } from "./overlays.tsx";
import { type Submission, useSubmission } from "./use-submission.ts";

interface FormProps<Result> extends Submission<Result> {
  submit: string;
  isDestructive?: boolean;
  onEdit?: () => void;
  children: ComponentChildren;
}

export function FormDialog<Result>(props: FormProps<Result> & { onClose: () => void }): JSX.Element {
  const { title, send, isDestructive, onClose, children } = props;
  const [dialog, form, warningNote] = [
    useRef<HTMLDialogElement>(null),
    useRef<HTMLFormElement>(null),
    useRef<HTMLParagraphElement>(null),
  ];
  const close = (): void => dialog.current?.close();
  const { isBusy, isDisabled, error, warning, doubt, submit, onEdit } = useSubmission(props, close);
  const { hasKey } = useSession();
  const [curl, setCurl] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // With the focus on the warning, a second press of Enter cannot confirm what nobody has read.
  useLayoutEffect(() => warningNote.current?.focus(), [warning]);
  function showCurl(): void {
    const fields = form.current?.querySelector("details[open]") && fieldsOf(form.current);
    if (fields)
      curlOf(async (api) => send(api, fields), hasKey).then(setCurl, (thrown: unknown) => setCurl(messageOf(thrown)));
  }
  useEffect(showCurl, [send]);
  function onInput(): void {
    onEdit();
    props.onEdit?.();
    showCurl();
  }
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form ref={form} onInput={onInput} onSubmit={withFields(submit)}>
        <h2>{title}</h2>
        {children}
        {warning !== undefined && (
          <p ref={warningNote} class="note warn" role="alert" tabIndex={-1}>
            {warning}
          </p>
        )}
        {isBusy && <Outage />}
        {error !== undefined && <Problem error={error} />}
        {doubt !== undefined && <p class="note warn">{doubt}</p>}
        <details class="curl" onToggle={showCurl}>
          <summary>With curl</summary>
          <pre>{curl}</pre>
        </details>
        <div class="actions">
          <button type="button" onClick={close}>
            {(isBusy ?? doubt) ? "Close" : "Cancel"}
          </button>
          <button
            class={isDestructive || warning !== undefined ? "danger solid" : "solid"}
            aria-busy={isBusy}
            aria-disabled={isDisabled}
          >
            {warning === undefined ? props.submit : `${props.submit} anyway`}
          </button>
        </div>
      </form>
    </dialog>
  );
}

interface OpenerProps {
  label: string;
  look?: string;
  /** Tells buttons with the same label apart, as in the rows of a table. */
  subject?: string;
}

/** A button that opens its child, which is a dialog. */
export function Opener({
  label,
  look,
  subject,
  children,
}: OpenerProps & { children: (close: () => void) => ComponentChildren }): JSX.Element {
  const { openDialog } = useOverlays();
  return (
    <button class={look} title={subject} onClick={() => openDialog(children)}>
      {label}
    </button>
  );
}

export function Action<Result>({
  label,
  look,
  ...form
}: FormProps<Result> & Omit<OpenerProps, "subject">): JSX.Element {
  return (
    <Opener label={label} look={look} subject={form.title}>
      {(close) => <FormDialog {...form} onClose={close} />}
    </Opener>
  );
}

interface DeleteProps {
  kind: string;
  name: string;
  remove: (api: Api) => Promise<void>;
  /** The page to go to afterwards. */
  then: string[];
  children: ComponentChildren;
}

/** A delete button that asks the user to type the name as confirmation. */
export function DeleteAction({ kind, name, remove, then, children }: DeleteProps): JSX.Element {
  function check({ typed }: Fields): undefined {
    if (typed !== name) throw new Error(`That is not the ${kind}'s name.`);
  }
  return (
    <Action
      label="Delete"
      look="danger"
      title={`Delete ${kind} ${name}?`}
      submit={`Delete ${kind}`}
      isDestructive
      check={check}
      send={remove}
      onDone={() => go(then)}
    >
      <p>{children} This cannot be undone.</p>
      <Field label="Type its name to confirm">
        <input name="typed" required autocomplete="off" spellcheck={false} />
      </Field>
    </Action>
  );
}
