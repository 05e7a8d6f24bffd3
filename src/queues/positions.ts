// A queue's progress by partition, and moving it. Kafka's tools ask these of a share group.
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { type Arrival, refuseIfTooOld } from "../journal/late-requests.ts";
import { retryIfMissing } from "../journal/missing-data.ts";
import { topicNotFound } from "../topics/topic.ts";
import type { ResetCommand } from "./commands.ts";
import type { OpenQueue } from "./open-queue.ts";
import { unscannedIn } from "./queue-scanner.ts";
import type { Span } from "./spans.ts";
import { readRest } from "./spill-objects.ts";
import { countOf, type SourceTopic, spillsOf } from "./state.ts";

const MAX_RESET_ATTEMPTS = 4;

export interface PartitionPosition {
  /** Every message before this offset is settled. */
  startOffset: number;
  /** How many messages are not settled. */
  lag: number;
}

/** By partition of the queue's own topic. Redriven messages are left out. It reads every spill. */
export async function positionsOf(queue: OpenQueue, partitionCount: number): Promise<PartitionPosition[]> {
  const { context } = queue.services;
  await queue.scanner.refreshSources();
  return retryIfMissing(context, queue.journal, async () => {
    const { number, scanned, starts } = ownSourceOf(queue);
    const positions = Array.from({ length: partitionCount }, (_, one) => ({ startOffset: scanned[one] ?? 0, lag: 0 }));
    const add = ({
      source,
      partition,
      offset,
      count,
    }: Pick<Span, "source" | "partition" | "offset" | "count">): void => {
      const position = positions[partition];
      const first = Math.max(offset, starts[partition] ?? 0);
      if (source !== number || !position || first >= offset + count) return;
      position.startOffset = Math.min(position.startOffset, first);
      position.lag += offset + count - first;
    };
    for (const backlog of queue.scanner.backlogs())
      add({
        source: backlog.source.number,
        partition: backlog.partition,
        offset: backlog.from,
        count: unscannedIn(backlog),
      });
    for (const message of queue.state.inFlight.values()) add({ count: 1, ...message });
    for (const { hot } of queue.state.bands) hot.forEach(add);
    for (const spill of structuredClone(spillsOf(queue.state))) (await readRest(context, spill)).forEach(add);
    return positions;
  });
}

/** Drops the messages of these partitions, whatever their state, and delivers from these offsets with fresh attempts. */
export async function resetPositions(
  queue: OpenQueue,
  topicId: string,
  offsets: ResetCommand["offsets"],
  request: Arrival,
): Promise<void> {
  const { context } = queue.services;
  const partitions = new Set(offsets.map(([partition]) => partition));
  await queue.scanner.refreshSources();
  const plan = async (): Promise<ResetCommand> => {
    const [{ number: source, id }, { serial }] = [ownSourceOf(queue), queue.state];
    if (id !== topicId) throw topicNotFound(queue.settings.topic);
    const spills: ResetCommand["spills"] = [];
    for (const spill of structuredClone(spillsOf(queue.state))) {
      const own = (await readRest(context, spill)).filter(
        (row) => row.source === source && partitions.has(row.partition),
      );
      spills.push([spill.key, spill.nextRow, countOf(own)]);
    }
    return { kind: "reset", source, serial, offsets, spills };
  };
  const firstSerial = queue.state.serial;
  for (let attempt = 0; attempt < MAX_RESET_ATTEMPTS && queue.state.serial === firstSerial; attempt++) {
    refuseIfTooOld(context.runtime, request);
    if ((await queue.append(await retryIfMissing(context, queue.journal, plan))).kind === "done") return;
  }
  throw new BucketlogError("group_active", `Queue ${quote(queue.entry.name)} is in use. Stop its workers first.`);
}

function ownSourceOf(queue: OpenQueue): SourceTopic {
  const source = queue.state.sources.find(({ until }) => !until);
  if (source) return source;
  throw topicNotFound(queue.settings.topic);
}
