import { LaneClosed } from "../lane/lanes.ts";
import { messageOf, nameOf, type Place, type StoredMessage } from "./message.ts";
import type { PubSubServices } from "./services.ts";

/** Undefined if the record has been removed. */
export async function readMessageAt(
  { topics, lanes, reader }: PubSubServices,
  place: Place,
): Promise<StoredMessage | undefined> {
  const { partition, offset } = place;
  const recent = await topics.lookUp(place.topic, partition);
  const topic = recent?.id === place.topicId ? recent : await topics.find(place.topic);
  if (topic?.id !== place.topicId) return undefined;
  let message: StoredMessage | undefined;
  const range = { lane: lanes.of(topic, partition), partition, offset, end: offset + 1, pageBytes: 1 };
  try {
    await reader.scan([range], (record) => {
      const name = nameOf(record);
      if (name !== undefined) message = messageOf(record, name, place);
      return true;
    });
  } catch (error) {
    if (!(error instanceof LaneClosed)) throw error;
  }
  return message;
}
