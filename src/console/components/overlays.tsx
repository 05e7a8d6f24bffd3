import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";
import { required } from "../../base/errors.ts";
import { age } from "../format.ts";
import { useSession } from "../session.ts";
import { useNow } from "../use-load.ts";

export interface Notice {
  /** A notice replaces the one with the same id. */
  id: object;
  text: string;
  tone: "good" | "warn";
  action?: { label: string; run: () => void };
}

interface Overlays {
  /** The dialog belongs to the shell and not to the button that opened it, so no refresh of the page can change it. */
  openDialog: (render: (close: () => void) => ComponentChildren) => void;
  notify: (notice: Notice) => void;
}

const OverlaysContext = createContext<Overlays | undefined>(undefined);

export function useOverlays(): Overlays {
  return required(useContext(OverlaysContext), "the overlays");
}

/** Shows notices above its children, until they are dismissed, and a dialog, until that closes or `page` changes. */
export function OverlayHost({ page, children }: { page: string; children: ComponentChildren }): JSX.Element {
  const [dialog, setDialog] = useState<ComponentChildren>();
  const [notices, setNotices] = useState<Notice[]>([]);
  const dismiss = ({ id }: Notice): void => setNotices((last) => last.filter((one) => one.id !== id));
  const overlays = useMemo<Overlays>(
    () => ({
      openDialog: (render) => setDialog(render(() => setDialog(undefined))),
      notify: (notice) => setNotices((last) => [...last.filter(({ id }) => id !== notice.id), notice]),
    }),
    [],
  );
  useEffect(() => setDialog(undefined), [page]);
  return (
    <OverlaysContext.Provider value={overlays}>
      <div class="notices">
        <Outage />
        {notices.map((notice) => (
          <div class={`note ${notice.tone}`} role="status">
            <span>{notice.text}</span>
            {notice.action && <button onClick={notice.action.run}>{notice.action.label}</button>}
            <button onClick={() => dismiss(notice)}>Dismiss</button>
          </div>
        ))}
      </div>
      {children}
      {dialog}
    </OverlaysContext.Provider>
  );
}

export function Outage(): JSX.Element | null {
  const [silentMs, nowMs] = [useSession().connection.silentForMs(), useNow()];
  if (silentMs === 0) return null;
  return (
    <div class="note warn">
      <span role="alert">The server is not answering. The console goes on trying, and what it shows may be old.</span>
      {age(nowMs - silentMs, nowMs)}
    </div>
  );
}
