import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { Empty } from "../components/load-states.tsx";
import { amend, href, type Query } from "../route.ts";
import { zoneInUse } from "../zone.ts";

// An offset means nothing in another topic of the same name, and a time reads differently in another zone. So a link to
// either has both the topic's id and the zone.

export function recordHref({
  topic,
  topicId,
  partition,
  offset,
}: {
  topic: string;
  topicId?: string;
  partition: number;
  offset: number;
}): string {
  return href(["topics", topic, "records", partition, offset], { id: topicId, zone: zoneInUse() });
}

/** Completes the address of the page, so that it can be shared as it is. */
export function useCompleteAddress(query: Query, id: string | undefined): void {
  useEffect(() => {
    if (id !== undefined && !(query.id && query.zone)) amend({ id: query.id ?? id, zone: query.zone ?? zoneInUse() });
  }, [query, id]);
}

export function TopicReplaced({ name }: { name: string }): JSX.Element {
  return (
    <Empty title="The topic in this link has been replaced">
      It was deleted, and another was made with its name, so those records are gone.{" "}
      <a href={href(["topics", name])}>See the new topic</a>
    </Empty>
  );
}
