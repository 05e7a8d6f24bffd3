import { type Arrival, refuseIfTooOld } from "../journal/late-requests.ts";
import type { Context } from "../storage/context.ts";
import { scheduleTable, tablePointers } from "../topics/table-progress.ts";
import type { Topic } from "../topics/topic.ts";
import { emptyPointer, type TablePointer } from "./pointer.ts";

/** Undefined if the topic has never had a table. */
export async function readTable(context: Context, { id }: Topic): Promise<TablePointer | undefined> {
  const pointer = (await tablePointers<TablePointer>(context).get(id))?.value;
  return pointer?.isClosed ? undefined : pointer;
}

/** Empties the table, even if it is damaged. While it is enabled, maintenance then fills it again from what the topic has. */
export async function dropTable(context: Context, topic: Topic, request: Arrival): Promise<void> {
  const { runtime } = context;
  const pointers = tablePointers<TablePointer>(context);
  const dropped = (revision: number): TablePointer => {
    refuseIfTooOld(runtime, request);
    return { ...emptyPointer(runtime, topic.name, revision), isAfterDrop: true };
  };
  await scheduleTable(context, topic);
  // No table has had as many revisions as there have been milliseconds.
  if (await pointers.replaceIfDamaged(topic.id, () => dropped(Math.floor(runtime.nowMs())))) return;
  await pointers.update(topic.id, (current) =>
    !current || current.isClosed || current.snapshots.length === 0 ? current : dropped(current.revision + 1),
  );
}
