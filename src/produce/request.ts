import type { RecordContent } from "../records/record.ts";
import type { Topic } from "../topics/topic.ts";

export interface NewRecord extends RecordContent {
  partition?: number;
  timestamp?: number;
}

export interface ProducerSequences {
  id: number;
  epoch: number;
  /** The sequence number of the first record for each partition. */
  sequences: ReadonlyMap<number, number>;
}

/** Without an id, it is the latest version of the subject, which by default is the topic's first. */
export interface SchemaChoice {
  id?: number | undefined;
  subject?: string | undefined;
  /** For Protobuf. By default it is the file's first message. */
  messageType?: string | undefined;
}

/** What producing needs of the schema registry. Both throw `invalid_request` for a record that its schema does not allow. */
export interface SchemaRules {
  /** Applies the topic's `schema.validation`. */
  check(topic: Topic, records: readonly RecordContent[]): Promise<void>;
  /** Turns each value from JSON into the registry's wire format. */
  encode(topic: Topic, records: readonly NewRecord[], choice: SchemaChoice): Promise<NewRecord[]>;
}

export interface ProduceRequest {
  topic: string;
  records: readonly NewRecord[];
  /** For records with neither a partition nor a key. The default is sticky. */
  partitioner?: "sticky" | "round-robin";
  idempotencyKey?: string;
  /** The values are JSON, and are to be stored as this schema encodes them. */
  schema?: SchemaChoice | undefined;
  expectedOffset?: number;
  producer?: ProducerSequences;
  /** For copies of stored records, which skip the topic's limits: the id of the only topic that they may go to. */
  copyInto?: string;
  /** False keeps a missing topic from being created, even where topics are created on first use. */
  mayCreateTopic?: boolean;
  /** The size of the buffer that the records are views on, which stays in memory as long as they do. */
  sourceBytes?: number;
}

export interface Placement {
  partition: number;
  offset: number;
}
