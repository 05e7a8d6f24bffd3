import { topicPath } from "./url-paths.ts";
import type { Abortable, SearchAnswer } from "./api-types.ts";
import type { Transport } from "./transport.ts";

export interface SearchQuery extends Abortable {
  key?: string;
  encoding?: "schema-text";
  header?: string;
  headerName?: string;
  headerValue?: string;
  text?: string;
  partition?: number;
  offset?: number | "earliest" | "latest";
  timestamp?: number;
  cursor?: string;
  maxRecords?: number;
}

/** Fetches one page of search results. */
export function searchOnce(
  transport: Transport,
  topic: string,
  { signal, ...query }: SearchQuery,
): Promise<SearchAnswer> {
  return transport.send({ method: "GET", path: `${topicPath(topic)}/search`, query, signal });
}
