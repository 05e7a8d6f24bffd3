import { BucketlogError } from "../base/errors.ts";

/** A batch's records are checked no further once this many are at fault. */
export const MAX_RECORD_PROBLEMS = 1000;

export interface RecordProblem {
  /** The record's place in its batch. */
  index: number;
  message: string;
}

/** Refuses a batch because of some of its records. Its code, message and fields are those of the first of them. */
export class InvalidRecords extends BucketlogError {
  constructor(
    first: BucketlogError,
    readonly problems: RecordProblem[],
  ) {
    super(first.code, first.message, { fields: first.fields });
  }
}
