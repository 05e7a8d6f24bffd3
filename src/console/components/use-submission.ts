import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../base/errors.ts";
import { hasCode } from "../../client/errors.ts";
import { currentRoute } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import type { Fields } from "./form.ts";
import { useOverlays } from "./overlays.tsx";

const DOUBLE_CLICK_MS = 500;

export interface Submission<Result> {
  title: string;
  /** Makes the requests and has no other effect, since it is also run to find the curl line. */
  send: (api: Api, fields: Fields) => Promise<Result>;
  onDone?: (result: Result) => void;
  /** Runs first. It throws to refuse the fields, returns a warning to have them confirmed, or false to send nothing yet. */
  check?: (fields: Fields) => Promise<string | false | undefined> | string | undefined;
  /** Sending the same fields again cannot have the effect twice. */
  isSafeToRepeat?: boolean;
}

export interface SubmissionState {
  isBusy?: boolean;
  error?: unknown;
  warning?: string;
  /** The fields that the warning is about, as JSON. */
  warnedOf?: string;
  /** Just after a warning or a preview has appeared, so that a double click cannot confirm it. */
  isDisabled?: boolean;
  /** Set once any request has been left without an answer, until one succeeds. */
  doubt?: string;
}

/** Sends a dialog's fields. If the dialog goes before the outcome is known, a notice follows it up. */
export function useSubmission<Result>(
  { title, send, onDone, check, isSafeToRepeat }: Submission<Result>,
  close: () => void,
): SubmissionState & { submit: (fields: Fields) => Promise<void>; onEdit: () => void } {
  const [session, { notify }] = [useSession(), useOverlays()];
  const [state, setState] = useState<SubmissionState>({});
  const own = useRef({
    isOpen: true,
    isSending: false,
    page: pageNow(),
    inDoubt: undefined as Fields | undefined,
  }).current;
  const tell = (text: string, tone: "good" | "warn" = "warn", fields?: Fields): void =>
    notify({
      id: own,
      text: `${title.replace(/\?$/, "")}: ${text}`,
      tone,
      action: fields && isSafeToRepeat ? { label: "Send again", run: () => void sendNow(fields) } : undefined,
    });
  const doubt = `It is unknown whether this was done. ${
    isSafeToRepeat ? "Sending it again unchanged is safe, and does it only once." : "Look before you try again."
  }`;
  const waiting = "The request has been sent and cannot be taken back. It is not yet known whether it was done.";

  async function sendNow(fields: Fields): Promise<void> {
    own.isSending = true;
    if (!own.isOpen) tell(waiting);
    try {
      const result = await send(session, fields);
      Object.assign(own, { isSending: false, inDoubt: undefined });
      if (!own.isOpen) tell("It was done.", "good");
      if (own.page === pageNow()) onDone?.(result);
      close();
      setState({});
    } catch (error) {
      own.isSending = false;
      if (hasCode(error, "outcome_unknown")) own.inDoubt = fields;
      if (!own.isOpen) tell(own.inDoubt ? doubt : `It was not done. ${messageOf(error)}`, "warn", own.inDoubt);
      setState({ error, doubt: own.inDoubt && doubt });
    }
  }
  async function submit(fields: Fields): Promise<void> {
    if (state.isBusy === true || state.isDisabled) return;
    setState({ isBusy: true });
    try {
      const warning = state.warnedOf === JSON.stringify(fields) ? undefined : await check?.(fields);
      if (warning !== undefined) {
        setState({ isDisabled: true, ...(warning !== false && { warning, warnedOf: JSON.stringify(fields) }) });
        setTimeout(() => setState((last) => ({ ...last, isDisabled: false })), DOUBLE_CLICK_MS);
      } else if (own.isOpen) await sendNow(fields);
    } catch (error) {
      setState({ error });
    }
  }
  useEffect(
    () => () => {
      own.isOpen = false;
      if (own.isSending) tell(waiting);
      else if (own.inDoubt) tell(doubt, "warn", own.inDoubt);
    },
    [],
  );
  return { ...state, submit, onEdit: () => setState((last) => ({ ...last, warning: undefined, warnedOf: undefined })) };
}

function pageNow(): string {
  return currentRoute().path.slice(0, 2).join("/");
}
