import type { JSX } from "preact";
import type { TopicDescription } from "../../client/api-types.ts";
import { Action } from "../components/dialog.tsx";
import { None, Pairs } from "../components/layout.tsx";
import { Empty } from "../components/load-states.tsx";
import { counted, number, size, time } from "../format.ts";
import { serverUrl, useSession } from "../session.ts";

/** The topic's Iceberg table. */
export function TopicTable({
  topic: { name, table },
  onChanged,
}: {
  topic: TopicDescription;
  onChanged: () => void;
}): JSX.Element {
  const { grants } = useSession();
  const verb = table ? "Stop" : "Start";
  return (
    <>
      {table ? (
        <Pairs
          of={{
            Rows: number(table.rows),
            Files: `${number(table.files)}, with ${size(table.sizeBytes)}`,
            "Yet to be written": counted(table.lag, "offset"),
            "Last written": table.updatedAt === null ? <None>not yet</None> : time(table.updatedAt),
            Metadata:
              table.metadataLocation === null ? (
                <None>not yet</None>
              ) : (
                <span class="data">{table.metadataLocation}</span>
              ),
            "REST catalog": <span class="data">{new URL("iceberg", serverUrl()).href}</span>,
          }}
        />
      ) : (
        <Empty title="This topic is not written to a table">
          An Iceberg table lets you query its records with SQL.
        </Empty>
      )}
      {Boolean(table?.skippedOffsets) && (
        <p class="note warn">
          {counted(table?.skippedOffsets ?? 0, "offset")} left the topic before the table had read them.
        </p>
      )}
      {grants.allow("admin", "topic", name) && (
        <div class="footer">
          <span>Maintenance appends new records to the table.</span>
          <Action
            label={`${verb} the table`}
            title={`${verb} writing ${name} to a table?`}
            submit={verb}
            isSafeToRepeat
            send={({ admin }) => admin.alterTopic(name, { config: { "table.enabled": !table } })}
            onDone={onChanged}
          >
            <p>{table ? "The rows that it has stay." : "It begins with the records that the topic still has."}</p>
          </Action>
        </div>
      )}
    </>
  );
}
