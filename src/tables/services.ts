import type { LogReader } from "../fetch/log-reader.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { Schemas } from "../schemas/schemas.ts";
import type { Context } from "../storage/context.ts";
import type { Catalogue } from "../topics/catalogue.ts";
import type { TableTuning } from "./tuning.ts";

export interface TableServices {
  context: Context;
  catalogue: Catalogue;
  lanes: Lanes;
  reader: LogReader;
  schemas: Schemas;
  tuning: TableTuning;
  /** What turns an object's key into the path by which other programs read it. */
  root: string;
}
