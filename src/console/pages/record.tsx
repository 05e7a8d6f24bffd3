import type { JSX } from "preact";
import { fetchOnce } from "../../client/fetch-request.ts";
import { Page } from "../components/layout.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { RecordDetail } from "../records/detail.tsx";
import { TopicReplaced, useCompleteAddress } from "../records/links.tsx";
import { DECODED, type ShownRecord, toShown } from "../records/shown-record.ts";
import { href, type Query } from "../route.ts";
import { useSession } from "../session.ts";
import { REFRESH_MS, useLoad } from "../use-load.ts";

export function RecordPage({
  topic,
  partition,
  offset,
  query,
}: Record<"topic" | "partition" | "offset", string> & { query: Query }): JSX.Element {
  const { admin, transport } = useSession();
  const isOtherThan = (id: string): boolean => (query.id ?? id) !== id;
  async function read(signal: AbortSignal): Promise<{ id: string; record?: ShownRecord }> {
    if (!/^\d{1,16}$/.test(offset)) throw new Error("The link's offset is not a whole number.");
    const { id } = await admin.describeTopic(topic, { signal });
    const asked = { topicId: id, offset: Number(offset), maxRecords: 1, encoding: DECODED, signal } as const;
    const page = await fetchOnce(transport, topic, Number(partition), asked).catch((error: unknown) => {
      // A topic that has replaced the link's may not have the partition or the offset at all.
      if (!isOtherThan(id)) throw error;
    });
    const found = page?.records[0];
    return { id, record: found?.offset === Number(offset) ? toShown(found, id) : undefined };
  }
  const load = useLoad(`${partition} ${offset}`, read, REFRESH_MS.never);
  useCompleteAddress(query, load.value?.id);
  return (
    <Page
      title={`Offset ${offset} of partition ${partition}`}
      trail={[
        ["Topics", href(["topics"])],
        [topic, href(["topics", topic])],
      ]}
      actions={<a href={href(["topics", topic], { ...query, partition, offset })}>Read on from here</a>}
    >
      <Loaded load={load} isConstant>
        {({ id, record }) =>
          isOtherThan(id) ? (
            <TopicReplaced name={topic} />
          ) : record ? (
            <div class="card">
              <RecordDetail record={record} />
            </div>
          ) : (
            <Empty title="There is no record here">It has been compacted away, or is yet to be written.</Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
