import { BucketlogError, type ErrorCode } from "../base/errors.ts";
import { quote } from "../base/text.ts";

/** The numbers by which Confluent's clients know the registry's errors. The first three digits are the HTTP status. */
const NUMBERS = {
  subjectNotFound: 40401,
  versionNotFound: 40402,
  schemaNotFound: 40403,
  subjectSoftDeleted: 40404,
  subjectNotSoftDeleted: 40405,
  versionSoftDeleted: 40406,
  versionNotSoftDeleted: 40407,
  noSubjectConfig: 40408,
  noSubjectMode: 40409,
  incompatible: 409,
  invalidSchema: 42201,
  invalidVersion: 42202,
  invalidCompatibility: 42203,
  invalidMode: 42204,
  notPermitted: 42205,
  referenced: 42206,
  invalidSubject: 42208,
} as const;

export class RegistryError extends BucketlogError {
  readonly number: number;

  constructor(kind: keyof typeof NUMBERS, detail: string) {
    const code: ErrorCode = `${NUMBERS[kind]}`.startsWith("404") ? "not_found" : "invalid_request";
    super(code, detail);
    this.number = NUMBERS[kind];
  }
}

export function subjectNotFound(name: string): RegistryError {
  return new RegistryError("subjectNotFound", `Subject ${quote(name)} not found.`);
}

export function invalidSchema(problem: string): RegistryError {
  return new RegistryError("invalidSchema", `The schema is refused: ${problem}`);
}
