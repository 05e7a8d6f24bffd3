import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { TopicDescription } from "../../client/api-types.ts";
import { numberIn } from "../components/form.ts";
import { Empty } from "../components/load-states.tsx";
import { go, href, type Query } from "../route.ts";
import { useSession } from "../session.ts";
import { Controls, isSearch, termsOf } from "./controls.tsx";
import { TopicReplaced, useCompleteAddress } from "./links.tsx";
import { LiveRecords } from "./live.tsx";
import { RecordPages } from "./pages.tsx";
import { SearchResults } from "./search.tsx";

/** The list reloads whenever `version` changes. */
export function RecordBrowser({
  topic,
  query,
  version,
}: {
  topic: TopicDescription;
  query: Query;
  version: number;
}): JSX.Element {
  const { grants } = useSession();
  const [reloadCount, setReloadCount] = useState(0);
  const { name, id, partitions } = topic;
  const hasPlace = (query.offset ?? query.timestamp) !== undefined;
  useCompleteAddress(query, hasPlace ? id : undefined);
  if (!grants.allow("read", "topic", name)) return <Empty title="This key may not read the topic's records" />;
  if ((query.id ?? id) !== id) return <TopicReplaced name={name} />;
  const wrong = ["partition", "offset", "timestamp"].find((field) => !/^\d{0,16}$/.test(query[field] ?? ""));
  if (wrong) return <Empty title={`The link's ${wrong} is not a whole number`} />;
  if (Number(query.partition) >= partitions.length)
    return <Empty title={`The topic has no partition ${query.partition}`} />;

  const selection = {
    topic: { name, id },
    partition: numberIn(query.partition),
    offset: numberIn(query.offset),
    timestamp: numberIn(query.timestamp),
  };
  const viewOf = (given: Query): string => href([], { ...given, id: undefined, zone: undefined });
  const show = (next: Query): void =>
    viewOf(next) === viewOf(query)
      ? setReloadCount(reloadCount + 1)
      : go(["topics", name], { ...next, zone: query.zone });
  const key = `${viewOf(query)} ${id} ${reloadCount} ${query.follow ?? version}`;
  return (
    <>
      <Controls
        key={`${viewOf(query)} ${query.timestamp && query.zone}`}
        partitionCount={partitions.length}
        query={query}
        show={show}
      />
      {query.follow ? (
        <LiveRecords key={key} selection={selection} />
      ) : query.headerValue && !query.headerName ? (
        <Empty title="Give the header's name too">To look for a value in any header, use Text.</Empty>
      ) : isSearch(query) ? (
        <SearchResults key={key} selection={selection} terms={termsOf(query)} />
      ) : (
        <RecordPages
          key={key}
          selection={selection}
          empty={<Empty title={hasPlace ? "No records from there on" : "No records"} />}
        />
      )}
    </>
  );
}
