// All that topics and their maintenance know of tables: when one is due, and how far it has read. See src/tables/about.ts.
import { orIf } from "../base/errors.ts";
import type { Context } from "../storage/context.ts";
import { type DocumentContext, Documents, jsonCodec } from "../storage/documents.ts";
import type { JournalOwner } from "../storage/due-index.ts";
import type { Topic, TopicEntry } from "./topic.ts";

export const TABLE_PREFIX = "log/tables/";
/** In the index of due work, a table has this before its topic's id. */
export const TABLE_ID_PREFIX = "table-";

export interface TableProgress {
  /** By partition: the first offset that the table does not cover. Null until the table has first looked at the partition. */
  offsets: (number | null)[];
}

/** By the topic's id. */
export function tablePointers<Pointer extends TableProgress>(context: DocumentContext): Documents<Pointer> {
  return new Documents(context, "tables", jsonCodec("table"));
}

export function tableOwnerOf({ id, name }: TopicEntry): JournalOwner {
  return { journalId: TABLE_ID_PREFIX + id, name };
}

export async function scheduleTable(context: Context, topic: TopicEntry): Promise<void> {
  await context.due.markActive(tableOwnerOf(topic));
}

/** The offset in each partition from which records must be kept for the table. While its item is damaged, all are. */
export async function heldForTable(
  context: Context,
  topic: Topic,
): Promise<((partition: number) => number) | undefined> {
  if (!topic.settings["table.enabled"]) return undefined;
  const pointer = await tablePointers(context).get(topic.id).catch(orIf("data_damaged", undefined));
  return (partition) => pointer?.value.offsets[partition] ?? 0;
}
