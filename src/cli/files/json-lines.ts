import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { z } from "@hono/zod-openapi";
import { hasCode } from "../../base/errors.ts";
import { JsonError, JsonScanner } from "../../base/json-scanner.ts";
import { KIB } from "../../base/sizes.ts";
import { newRecord, toNewRecord } from "../../http/records-from-json.ts";
import { validate } from "../../http/validate.ts";
import { MAX_TIMESTAMP, NO_TIMESTAMP } from "../../records/record.ts";
import { type Line, LineError, readLines } from "../lines.ts";
import { type FileRecord, problemAt } from "./file-record.ts";

/** A record as it is produced over HTTP, with what a fetch adds. */
const exported = newRecord.extend({
  topic: z.string().optional(),
  offset: z.int().optional(),
  partitionCount: z.int().min(1).optional(),
  timestamp: z.int().min(NO_TIMESTAMP).max(MAX_TIMESTAMP).optional(),
});

/** With `valuesAreJson`, a value that is a string keeps its quotes. */
export async function* readJsonLines(path: string, valuesAreJson: boolean): AsyncGenerator<FileRecord[]> {
  try {
    for await (const lines of readLines(createReadStream(path, { highWaterMark: 256 * KIB }), false))
      yield lines.filter(({ bytes }) => bytes.some((byte) => byte > 0x20)).map((line) => recordOf(line, valuesAreJson));
  } catch (error) {
    throw error instanceof LineError
      ? problemAt(`Line ${error.lineNumber}`, error.message.replace(/,? or pass --raw.*/, "."))
      : error;
  }
}

function recordOf({ number, bytes }: Line, valuesAreJson: boolean): FileRecord {
  if (!isUtf8(bytes)) throw new LineError(number, "it is not valid UTF-8. Save the file as UTF-8.");
  try {
    const sent = validate(
      exported,
      new JsonScanner(bytes, (name) => name === "key" || name === "value").parse(),
      "record",
    );
    const timestamp = sent.timestamp === NO_TIMESTAMP ? undefined : sent.timestamp;
    return {
      place: `Line ${number}`,
      partitionCount: sent.partitionCount,
      ...toNewRecord({ ...sent, timestamp }, 0, valuesAreJson ? "json" : "text"),
    };
  } catch (error) {
    if (error instanceof JsonError) throw new LineError(number, `it is not one JSON object: ${error.message}.`);
    if (!hasCode(error, "invalid_request")) throw error;
    const hint =
      'Each line must be a record as export writes it, such as {"key":"k","value":"v"}. "bucketlog produce" takes lines of any form.';
    throw new LineError(number, `${error.message.replace(/^records\[0\]\./, "")} ${hint}`);
  }
}
