import { BucketlogClientError } from "./errors.ts";
import { partitionPath } from "./url-paths.ts";
import type { Abortable, FetchAnswer } from "./api-types.ts";
import type { Transport } from "./transport.ts";

export interface FetchQuery extends Abortable {
  /** The id of the topic that the offset came from, if known. */
  topicId?: string;
  offset?: number | "earliest" | "latest";
  timestamp?: number;
  key?: string;
  encoding?: "schema-text";
  maxRecords?: number;
  maxBytes?: number;
  waitMs?: number;
}

/** Fetches one page. The topic's id is compared here and not sent, since an older server would refuse it. */
export async function fetchOnce(
  transport: Transport,
  topic: string,
  partition: number,
  { topicId, signal, ...query }: FetchQuery,
): Promise<FetchAnswer> {
  const path = `${partitionPath(topic, partition)}/records`;
  const page = await transport.send<FetchAnswer>({ method: "GET", path, query, waitMs: query.waitMs, signal });
  checkSameTopic(topic, topicId, page.topicId);
  return page;
}

/** Throws if the topic was deleted and recreated, since the old topic's offsets mean nothing in the new one. */
export function checkSameTopic(name: string, expectedId: string | undefined, id: string | undefined): void {
  if (expectedId === undefined || id === undefined || id === expectedId) return;
  const detail = `Topic "${name}" was deleted and created again while it was being read. Start again.`;
  throw new BucketlogClientError("topic_not_found", detail);
}
