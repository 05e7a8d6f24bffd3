import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { SECOND_MS } from "../../base/sizes.ts";
import { Empty, Loaded } from "../components/load-states.tsx";
import { number } from "../format.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { Follower } from "./follower.ts";
import { RecordList } from "./list.tsx";
import type { Selection } from "./record-window.ts";

/** Records as they arrive. Opening one pauses the list. */
export function LiveRecords({ selection }: { selection: Selection }): JSX.Element {
  const session = useSession();
  const [follower] = useState(() => new Follower(session, selection));
  const [isPaused, setPaused] = useState(false);
  const load = useLoad("live", (signal) => follower.step(signal).then(() => ({ ...follower.counts })), SECOND_MS);
  function pause(isNowPaused: boolean): void {
    setPaused((follower.isPaused = isNowPaused));
    if (!isNowPaused) load.reload();
  }
  return (
    <Loaded load={load} isConstant>
      {({ arrived, skipped, waiting, dropped }) => (
        <>
          <div class="progress">
            <button onClick={() => pause(!isPaused)}>{isPaused ? "Resume" : "Pause"}</button>
            <span>
              {isPaused && `Paused, with ${number(waiting)} new since. Before that, `}
              {number(arrived)} arrived
              {skipped > 0 && `, of which ${number(skipped)} came too fast and were skipped`}
              {dropped > 0 && `. The oldest ${number(dropped)} have left the list`}.
            </span>
          </div>
          {follower.records.length === 0 && <Empty title="Waiting for records">They appear here as they arrive.</Empty>}
          <RecordList records={follower.records} onOpen={() => pause(true)} />
        </>
      )}
    </Loaded>
  );
}
