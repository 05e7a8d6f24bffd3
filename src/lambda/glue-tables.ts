// Makes a Glue database show the topics' tables, for Athena. It keeps no state, so whatever one run misses, the next does.
import { messageOf, unlessDamaged } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Context } from "../storage/context.ts";
import { metadataLocationOf, prefixOf, type TablePointer } from "../tables/pointer.ts";
import { columnsOf, type ColumnType } from "../tables/table-layout.ts";
import { tablePointers } from "../topics/table-progress.ts";
import { deleteGlueTable, listGlueTables, putGlueTable, type TableInput } from "./adapters/glue.ts";

/** Marks the Glue tables that are Bucketlog's. Any other in the database is left alone. */
const TOPIC_ID = "bucketlog_topic_id";
const MAX_FAILURES = 20;
const MAX_TYPE_LENGTH = 131_072;
const HIVE_TYPES: Partial<Record<ColumnType["kind"], string>> = { long: "bigint", timestamptz: "timestamp" };

/** Returns what failed. Glue is read before the pointers are, so a run that stalls cannot put an older snapshot back. */
export async function syncGlueTables(context: Context, database: string, isOver: () => boolean): Promise<string[]> {
  const listed = await listGlueTables(database);
  const byTopicId = new Map(listed.map((table) => [table.parameters[TOPIC_ID], table]));
  const [takenNames, failures] = [new Set(listed.map(({ name }) => name)), [] as string[]];
  const attempt = (topic: string, work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) =>
      failures.push(`Updating Glue for topic ${quote(topic)} failed: ${messageOf(error)}`),
    );

  const unlisted: [topicId: string, pointer: TablePointer][] = [];
  for await (const { name: topicId, read } of tablePointers<TablePointer>(context).list()) {
    const [pointer, known] = [unlessDamaged(read)?.value, byTopicId.get(topicId)];
    const location = pointer && metadataLocationOf(pointer);
    if (!pointer || location === known?.parameters.metadata_location) continue;
    if (failures.length >= MAX_FAILURES || isOver())
      return [...failures, "Some of Glue's tables were left for the next run."];
    if (!known) unlisted.push([topicId, { ...pointer, snapshots: pointer.snapshots.slice(-1), offsets: [] }]);
    else if (location)
      await attempt(pointer.topic, putGlueTable(database, inputOf(known.name, topicId, pointer), known));
    else
      await attempt(
        pointer.topic,
        deleteGlueTable(database, known.name).then(() => takenNames.delete(known.name)),
      );
  }
  // These go last, so that a topic which has been created again gets the name of the one that was deleted.
  for (const [topicId, pointer] of unlisted) {
    if (failures.length >= MAX_FAILURES || isOver()) break;
    const plain = pointer.topic.toLowerCase().replaceAll(/\W/g, "_").slice(0, 240);
    const name = takenNames.has(plain) ? `${plain}_${topicId.slice(-8)}` : plain;
    takenNames.add(name);
    await attempt(pointer.topic, putGlueTable(database, inputOf(name, topicId, pointer), undefined));
  }
  return failures;
}

/** Athena takes the columns from Iceberg's metadata. Those here are for Glue's console, and for other tools. */
function inputOf(name: string, topicId: string, pointer: TablePointer): TableInput {
  const columns = columnsOf(pointer.layout).map((column) => ({ Name: column.name, Type: hiveTypeOf(column.type) }));
  return {
    Name: name,
    Description: `The records of the topic ${pointer.topic}. Bucketlog writes it, and nothing else may.`,
    TableType: "EXTERNAL_TABLE",
    Parameters: { table_type: "ICEBERG", metadata_location: metadataLocationOf(pointer) ?? "", [TOPIC_ID]: topicId },
    StorageDescriptor: {
      Location: (pointer.root + prefixOf(topicId)).slice(0, -1),
      Columns: columns.filter(({ Type }) => Type.length <= MAX_TYPE_LENGTH),
    },
  };
}

function hiveTypeOf(type: ColumnType): string {
  switch (type.kind) {
    case "decimal":
      return `decimal(${type.precision},${type.scale})`;
    case "list":
      return `array<${hiveTypeOf(type.element)}>`;
    case "map":
      return `map<string,${hiveTypeOf(type.element)}>`;
    case "struct":
      return `struct<${type.fields.map((field) => `${field.name}:${hiveTypeOf(field.type)}`).join()}>`;
    default:
      return HIVE_TYPES[type.kind] ?? type.kind;
  }
}
