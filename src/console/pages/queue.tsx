import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { QueueDescription } from "../../client/api-types.ts";
import { Action, DeleteAction } from "../components/dialog.tsx";
import { Page, Pairs, Stats } from "../components/layout.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { counted, duration, number } from "../format.ts";
import { href } from "../route.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { DeadLetters } from "./dead-letters.tsx";
import { ChangeQueue } from "./queue-settings.tsx";

export function QueuePage({ name }: { name: string }): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad(name, (signal) => admin.describeQueue(name, { signal }));
  const [redriven, setRedriven] = useState<{ redriven: number; complete: boolean }>();
  function onRedriven(result: typeof redriven): void {
    setRedriven(result);
    load.reload();
  }
  const { counts, deadLetterTopic } = load.value ?? {};
  const actions = counts && (
    <>
      {grants.allow(...NEEDS.redrive, name) &&
        deadLetterTopic &&
        grants.allow(...NEEDS.readTopic, deadLetterTopic) &&
        counts.dead > 0 && (
          <Action
            label="Send dead letters back"
            title="Send the dead letters back?"
            submit="Send back"
            isSafeToRepeat
            send={(api) => api.admin.redriveQueue(name)}
            onDone={onRedriven}
          >
            <p>Workers will get up to {counted(counts.dead, "message")} again, each with fresh attempts.</p>
          </Action>
        )}
      {grants.allow(...NEEDS.manageQueue, name) && load.value && (
        <ChangeQueue queue={load.value} onChanged={load.reload} />
      )}
      {grants.allow(...NEEDS.manageQueue, name) && (
        <DeleteAction kind="queue" name={name} remove={(api) => api.admin.deleteQueue(name)} then={["queues"]}>
          It forgets which messages have been handled. Its topics and their records stay.
        </DeleteAction>
      )}
    </>
  );
  return (
    <Page title={name} trail={[["Queues", href(["queues"])]]} actions={actions}>
      {redriven && (
        <p class="note" role="status">
          Sent {counted(redriven.redriven, "dead letter")} back.{!redriven.complete && " The rest will follow."}
        </p>
      )}
      <Loaded load={load}>{(queue) => <QueueView queue={queue} onChanged={load.reload} />}</Loaded>
    </Page>
  );
}

function QueueView({ queue, onChanged }: { queue: QueueDescription; onChanged: () => void }): JSX.Element {
  const { grants } = useSession();
  const { topic, deadLetterTopic, counts } = queue;
  const { ready, inFlight, delayed, dead, acknowledged, expired, lost } = counts;
  const shown = {
    Ready: ready,
    "In flight": inFlight,
    Delayed: delayed,
    Dead: dead,
    Acknowledged: acknowledged,
    Expired: expired,
  };
  return (
    <>
      <Stats of={Object.fromEntries(Object.entries(shown).map(([name, count]) => [name, number(count)]))} />
      {lost > 0 && (
        <p class="note warn">
          The records of {counted(lost, "message")} were removed from the topic before delivery. Its retention may be
          too short.
        </p>
      )}
      <h2>Settings</h2>
      <Pairs
        of={{
          Topic: <a href={href(["topics", topic])}>{topic}</a>,
          "Visibility timeout": duration(queue.visibilityTimeoutMs),
          Attempts: queue.maxAttempts,
          Backoff: `${duration(queue.backoffMs)}, doubling up to ${duration(queue.maxBackoffMs)}`,
          "Dead letters":
            deadLetterTopic === null ? "Discarded" : <a href={href(["topics", deadLetterTopic])}>{deadLetterTopic}</a>,
        }}
      />
      {deadLetterTopic !== null && (
        <>
          <h2>Dead letters</h2>
          {grants.allow(...NEEDS.readTopic, deadLetterTopic) ? (
            <DeadLetters queue={queue} topic={deadLetterTopic} onRedriven={onChanged} />
          ) : (
            <Empty title="This key may not read the dead-letter topic" />
          )}
        </>
      )}
    </>
  );
}
