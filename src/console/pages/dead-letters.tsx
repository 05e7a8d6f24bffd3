import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { QueueDescription, RedrivenAnswer } from "../../client/api-types.ts";
import { queuePath } from "../../client/url-paths.ts";
import { Action } from "../components/dialog.tsx";
import { None } from "../components/layout.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import type { Column } from "../components/table.tsx";
import { time } from "../format.ts";
import { Preview } from "../records/detail.tsx";
import { RecordPages } from "../records/pages.tsx";
import type { ShownRecord } from "../records/shown-record.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";

function deadLetterHeader({ headers }: ShownRecord, name: string): string | null {
  return headers.findLast(({ key }) => key === `bucketlog-dead-${name}`)?.value ?? null;
}

const COLUMNS: Column<ShownRecord>[] = [
  { title: "Died", cell: ({ timestamp }) => time(timestamp) },
  { title: "Attempts", kind: "number", cell: (record) => deadLetterHeader(record, "attempts") },
  {
    title: "Why",
    cell: (record) => <Preview payload={deadLetterHeader(record, "detail") ?? deadLetterHeader(record, "reason")} />,
  },
];

interface DeadLettersProps {
  queue: QueueDescription;
  topic: string;
  onRedriven: () => void;
}

export function DeadLetters({ queue, topic, onRedriven }: DeadLettersProps): JSX.Element {
  const { admin, transport, grants } = useSession();
  const { name, createdAt } = queue;
  const load = useLoad(topic, async (signal) => {
    const path = `${queuePath(name)}/redrive`;
    const [{ id }, { partitions }] = await Promise.all([
      admin.describeTopic(topic, { signal }),
      transport.send<RedrivenAnswer>({ method: "GET", path, signal }),
    ]);
    return { id, redriven: partitions };
  });
  // A redrive of all is made elsewhere on the page.
  useEffect(load.reload, [queue.counts.dead]);

  function redriveCell({ partition, offset }: ShownRecord): JSX.Element {
    const sent = load.value?.redriven.find((one) => one.partition === partition);
    if (sent && (offset < sent.before || sent.offsets.includes(offset))) return <None>sent back</None>;
    if (!grants.allow(...NEEDS.redrive, name)) return <None>dead</None>;
    return (
      <Action
        label="Send back"
        look="small"
        title={`Send back the dead letter at offset ${offset}?`}
        submit="Send it back"
        isSafeToRepeat
        send={(api) => api.admin.redriveQueue(name, { only: { partition, offset } })}
        onDone={onRedriven}
      >
        <p>A worker will get its message again, with fresh attempts.</p>
      </Action>
    );
  }
  // Queues can share the topic, and an earlier queue may have had this name.
  const isOwn = (record: ShownRecord): boolean =>
    deadLetterHeader(record, "queue") === name && record.timestamp >= createdAt;
  return (
    <Loaded load={load} isConstant>
      {({ id }) => (
        <RecordPages
          key={`${id} ${createdAt}`}
          selection={{ topic: { name: topic, id } }}
          isWanted={isOwn}
          columns={[...COLUMNS, { title: "State", cell: redriveCell }]}
          version={load.loadedAtMs}
          empty={<Empty title="No dead letters" />}
        />
      )}
    </Loaded>
  );
}
