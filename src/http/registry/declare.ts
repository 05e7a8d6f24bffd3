import type { RegistryReader } from "../../schemas/registry-reader.ts";
import type { Schemas } from "../../schemas/schemas.ts";
import type { ForeignRequest } from "../foreign-api.ts";

export interface RegistryRequest extends ForeignRequest {
  schemas: Schemas;
  reader: RegistryReader;
  /** Whether to include what is soft-deleted. */
  deleted: boolean;
}

/** The handler returns the answer's JSON value, or a whole response. */
export type Declare = (
  method: "get" | "post" | "put" | "delete",
  path: string,
  operation: string,
  handle: (request: RegistryRequest) => unknown,
) => void;
