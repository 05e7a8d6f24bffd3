import type { WriteResult } from "./api-types.ts";
import { type AppendOptions, recordFields, type SendingOptions, sendRecords } from "./produce-request.ts";
import { encodeRecord, type NewRecord } from "./records.ts";
import { type Serializers, writingQueryOf } from "./serializers.ts";
import type { Transport } from "./transport.ts";

/** Some records for one topic. They are text, unless it has serializers. */
export interface TransactionWrite<Value = unknown, Key = unknown>
  extends Serializers<Value, Key>, Pick<AppendOptions, "expectedOffset"> {
  topic: string;
  records: readonly NewRecord<Value, Key>[];
}

export interface Transaction extends SendingOptions, Omit<AppendOptions, "expectedOffset"> {
  writes: readonly TransactionWrite[];
  /** Also commits all that a poll of this group has delivered, up to its cursor. */
  commit?: { group: string; cursor: string };
}

export interface TransactionResult {
  /** In the order of the transaction's writes. */
  writes: WriteResult[];
}

export function transact(
  transport: Transport,
  { writes, commit, ...options }: Transaction,
): Promise<TransactionResult> {
  const encoded = writes.map((write) => {
    const records = write.records.map((record) => encodeRecord(record, write));
    return `${JSON.stringify({ topic: write.topic, ...writingQueryOf(write) }).slice(0, -1)},${recordFields(records, write.expectedOffset)}}`;
  });
  const committed = commit ? `,"commit":${JSON.stringify({ group: commit.group, cursor: commit.cursor })}` : "";
  return sendRecords(transport, "/v1/transactions", `{"writes":[${encoded.join()}]${committed}}`, options);
}
