import {
  CreateTableCommand,
  DeleteTableCommand,
  GlueClient,
  paginateGetTables,
  type TableInput,
  UpdateTableCommand,
} from "@aws-sdk/client-glue";
import { SECOND_MS } from "../../base/sizes.ts";

export type { TableInput };

const client = new GlueClient({ maxAttempts: 3 });
const limited = () => ({ abortSignal: AbortSignal.timeout(10 * SECOND_MS) });

export interface GlueTable {
  name: string;
  versionId: string | undefined;
  parameters: Record<string, string | undefined>;
}

export async function listGlueTables(DatabaseName: string): Promise<GlueTable[]> {
  const tables: GlueTable[] = [];
  for await (const { TableList = [] } of paginateGetTables(
    { client },
    { DatabaseName },
    { abortSignal: AbortSignal.timeout(30 * SECOND_MS) },
  ))
    for (const { Name = "", VersionId, Parameters = {} } of TableList)
      tables.push({ name: Name, versionId: VersionId, parameters: Parameters });
  return tables;
}

/** It does nothing if another process has changed that table since it was listed. Glue keeps at most 100,000 versions, so none is archived. */
export async function putGlueTable(
  DatabaseName: string,
  TableInput: TableInput,
  listed: GlueTable | undefined,
): Promise<void> {
  const writing = listed
    ? client.send(
        new UpdateTableCommand({ DatabaseName, TableInput, VersionId: listed.versionId, SkipArchive: true }),
        limited(),
      )
    : client.send(new CreateTableCommand({ DatabaseName, TableInput }), limited());
  await writing.catch(unlessChanged);
}

export async function deleteGlueTable(DatabaseName: string, Name: string): Promise<void> {
  await client.send(new DeleteTableCommand({ DatabaseName, Name }), limited()).catch(unlessChanged);
}

function unlessChanged(error: unknown): void {
  if (/^(?:ConcurrentModification|AlreadyExists|EntityNotFound)Exception$/.test((error as Error).name)) return;
  throw error;
}
