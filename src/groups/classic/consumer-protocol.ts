import { groupBy } from "../../base/collections.ts";
import type { TopicPartition } from "../state.ts";
import type { ClassicMember, ClassicState } from "./commands.ts";

// The subscriptions and assignments in Kafka consumers' opaque bytes. They are read only to find a member's topics, so
// malformed bytes count as empty. Each begins with a version, and later versions only add to the end.

export const CONSUMER_PROTOCOL_TYPE = "consumer";

/** Each method throws if the bytes end too soon. */
class ProtocolReader {
  private readonly bytes: Buffer;
  private position = 0;

  constructor(base64: string | undefined) {
    this.bytes = Buffer.from(base64 ?? "", "base64");
  }

  int(sizeBytes: number): number {
    return this.bytes.readIntBE((this.position += sizeBytes) - sizeBytes, sizeBytes);
  }

  /** Null counts as empty. */
  sized(lengthBytes: number): Buffer {
    const length = Math.max(0, this.int(lengthBytes));
    return this.bytes.subarray(this.position, (this.position += length));
  }

  several<Element>(read: () => Element): Element[] {
    const elements: Element[] = [];
    for (let count = this.int(4); count > 0; count--) elements.push(read());
    return elements;
  }

  names(): string[] {
    return this.several(() => this.sized(2).toString());
  }

  partitions(): TopicPartition[] {
    const ofTopic = (topic: string): TopicPartition[] => this.several(() => ({ topic, partition: this.int(4) }));
    return this.several(() => ofTopic(this.sized(2).toString())).flat();
  }
}

function reading<Value>(
  base64: string | undefined,
  read: (reader: ProtocolReader, version: number) => Value[],
): Value[] {
  const reader = new ProtocolReader(base64);
  try {
    return read(reader, reader.int(2));
  } catch {
    return [];
  }
}

export function subscriptionOf(
  { protocolType }: Pick<ClassicState, "protocolType">,
  { protocols }: Pick<ClassicMember, "protocols">,
): string[] {
  return protocolType === CONSUMER_PROTOCOL_TYPE ? reading(protocols[0]?.[1], (reader) => reader.names()) : [];
}

/** What a consumer said that it still had when it joined. Only one that rebalances cooperatively has any. */
export function ownedAtJoin({ protocols }: Pick<ClassicMember, "protocols">): TopicPartition[] {
  return reading(protocols[0]?.[1], (reader, version) => {
    reader.names();
    reader.sized(4);
    return version >= 1 ? reader.partitions() : [];
  });
}

export function assignmentOf({ protocolType }: ClassicState, { assignment }: ClassicMember): TopicPartition[] {
  return protocolType === CONSUMER_PROTOCOL_TYPE ? reading(assignment, (reader) => reader.partitions()) : [];
}

/** Whether a consumer's assignor sent it anything besides its partitions. */
export function hasUserData({ assignment }: ClassicMember): boolean {
  const [userData] = reading(assignment, (reader) => {
    reader.partitions();
    return [reader.sized(4)];
  });
  return userData !== undefined && userData.length > 0;
}

/** The members that may have positions in the topic. A member with no readable subscription may have them in any. */
export function readersOf(classic: ClassicState, name: string): ClassicMember[] {
  return classic.members.filter((member) => {
    const subscribed = subscriptionOf(classic, member);
    return (
      subscribed.length === 0 ||
      subscribed.includes(name) ||
      assignmentOf(classic, member).some(({ topic }) => topic === name)
    );
  });
}

function int(sizeBytes: number, value: number): Buffer {
  const bytes = Buffer.alloc(sizeBytes);
  bytes.writeIntBE(value, 0, sizeBytes);
  return bytes;
}

function encode(topics: Buffer[][]): Buffer {
  return Buffer.concat([int(2, 0), int(4, topics.length), ...topics.flat(), int(4, -1)]);
}

function nameBytes(name: string): Buffer[] {
  return [int(2, Buffer.byteLength(name)), Buffer.from(name)];
}

export function encodeSubscription(topics: readonly string[]): Buffer {
  return encode(topics.map(nameBytes));
}

export function encodeAssignment(assignment: readonly TopicPartition[]): Buffer {
  const byTopic = groupBy(assignment, ({ topic }) => topic);
  return encode(
    Array.from(byTopic, ([name, own]) => [
      ...nameBytes(name),
      int(4, own.length),
      ...own.map(({ partition }) => int(4, partition)),
    ]),
  );
}
