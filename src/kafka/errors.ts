import { BucketlogError, type ErrorCode, withoutMessage } from "../base/errors.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { TransactionRefused } from "../journal/participant.ts";
import { LaneClosed } from "../lane/lanes.ts";
import { MalformedBatch } from "../records/record.ts";
import { ProducerRefusal, type ProducerRefusalReason } from "../transactions/kafka-producers.ts";

/** Kafka's error codes, by Kafka's names. */
export const ERROR = {
  UNKNOWN_SERVER_ERROR: -1,
  OFFSET_OUT_OF_RANGE: 1,
  CORRUPT_MESSAGE: 2,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  REQUEST_TIMED_OUT: 7,
  MESSAGE_TOO_LARGE: 10,
  OFFSET_METADATA_TOO_LARGE: 12,
  COORDINATOR_LOAD_IN_PROGRESS: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  INVALID_TOPIC_EXCEPTION: 17,
  INVALID_REQUIRED_ACKS: 21,
  ILLEGAL_GENERATION: 22,
  INCONSISTENT_GROUP_PROTOCOL: 23,
  INVALID_GROUP_ID: 24,
  UNKNOWN_MEMBER_ID: 25,
  INVALID_SESSION_TIMEOUT: 26,
  REBALANCE_IN_PROGRESS: 27,
  INVALID_COMMIT_OFFSET_SIZE: 28,
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  INVALID_TIMESTAMP: 32,
  UNSUPPORTED_SASL_MECHANISM: 33,
  ILLEGAL_SASL_STATE: 34,
  UNSUPPORTED_VERSION: 35,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_PARTITIONS: 37,
  INVALID_REPLICATION_FACTOR: 38,
  INVALID_CONFIG: 40,
  INVALID_REQUEST: 42,
  OUT_OF_ORDER_SEQUENCE_NUMBER: 45,
  INVALID_PRODUCER_EPOCH: 47,
  INVALID_TXN_STATE: 48,
  INVALID_PRODUCER_ID_MAPPING: 49,
  INVALID_TRANSACTION_TIMEOUT: 50,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
  SECURITY_DISABLED: 54,
  OPERATION_NOT_ATTEMPTED: 55,
  KAFKA_STORAGE_ERROR: 56,
  SASL_AUTHENTICATION_FAILED: 58,
  UNKNOWN_PRODUCER_ID: 59,
  NON_EMPTY_GROUP: 68,
  GROUP_ID_NOT_FOUND: 69,
  FETCH_SESSION_ID_NOT_FOUND: 70,
  FENCED_LEADER_EPOCH: 74,
  GROUP_MAX_SIZE_REACHED: 81,
  FENCED_INSTANCE_ID: 82,
  GROUP_SUBSCRIBED_TO_TOPIC: 86,
  INVALID_RECORD: 87,
  UNSTABLE_OFFSET_COMMIT: 88,
  PRODUCER_FENCED: 90,
  RESOURCE_NOT_FOUND: 91,
  UNKNOWN_TOPIC_ID: 100,
  TRANSACTIONAL_ID_NOT_FOUND: 105,
  FENCED_MEMBER_EPOCH: 110,
  UNRELEASED_INSTANCE_ID: 111,
  UNSUPPORTED_ASSIGNOR: 112,
  STALE_MEMBER_EPOCH: 113,
  MISMATCHED_ENDPOINT_TYPE: 114,
  UNSUPPORTED_ENDPOINT_TYPE: 115,
  TRANSACTION_ABORTABLE: 120,
  INVALID_RECORD_STATE: 121,
  SHARE_SESSION_NOT_FOUND: 122,
  INVALID_SHARE_SESSION_EPOCH: 123,
  INVALID_REGULAR_EXPRESSION: 128,
  SHARE_SESSION_LIMIT_REACHED: 133,
} as const;

export type ErrorName = keyof typeof ERROR;

/** An error that exists only in Kafka's protocol, with no Bucketlog code. */
export class KafkaError extends Error {
  constructor(
    readonly errorName: ErrorName,
    detail = "",
  ) {
    super(detail);
  }
}

export type Translations = Partial<Record<ErrorCode | ProducerRefusalReason | "bad_topic_name", ErrorName>>;

/** For the APIs in which Kafka checks a topic's name. In the rest, one that no topic can have is merely unknown. */
export const CHECKING_NAMES: Translations = { bad_topic_name: "INVALID_TOPIC_EXCEPTION" };

const BY_REFUSAL: Record<ProducerRefusalReason, ErrorName> = {
  fenced: "INVALID_PRODUCER_EPOCH",
  unknown_producer: "INVALID_PRODUCER_ID_MAPPING",
  invalid_state: "INVALID_TXN_STATE",
  invalid_timeout: "INVALID_TRANSACTION_TIMEOUT",
};

const BY_CODE: Translations = {
  invalid_request: "INVALID_REQUEST",
  too_large: "MESSAGE_TOO_LARGE",
  topic_not_found: "UNKNOWN_TOPIC_OR_PARTITION",
  partition_not_found: "UNKNOWN_TOPIC_OR_PARTITION",
  topic_exists: "TOPIC_ALREADY_EXISTS",
  group_not_found: "GROUP_ID_NOT_FOUND",
  group_active: "NON_EMPTY_GROUP",
  offset_out_of_range: "OFFSET_OUT_OF_RANGE",
  out_of_sequence: "OUT_OF_ORDER_SEQUENCE_NUMBER",
  producer_fenced: "INVALID_PRODUCER_EPOCH",
  request_expired: "KAFKA_STORAGE_ERROR",
  overloaded: "KAFKA_STORAGE_ERROR",
  storage_unavailable: "KAFKA_STORAGE_ERROR",
  outcome_unknown: "REQUEST_TIMED_OUT",
  data_damaged: "CORRUPT_MESSAGE",
};

/** Reports temporary failures as `name`. Clients retry only certain codes, which differ between APIs. */
export function whenUnavailable(name: ErrorName): Translations {
  return { overloaded: name, storage_unavailable: name, outcome_unknown: name };
}

export const FOR_GROUPS: Translations = {
  ...whenUnavailable("COORDINATOR_NOT_AVAILABLE"),
  request_expired: "COORDINATOR_LOAD_IN_PROGRESS",
  data_damaged: "UNKNOWN_SERVER_ERROR",
};
export const FOR_ADMIN: Translations = {
  ...whenUnavailable("REQUEST_TIMED_OUT"),
  data_damaged: "UNKNOWN_SERVER_ERROR",
};

type Call = { bucketlog: Pick<Bucketlog, "context"> };

export interface Failure {
  errorCode: number;
  errorMessage: string | null;
}

/** Converts an error to Kafka's code and message. Errors that an operator must act on are also logged. */
export function failureOf(error: unknown, { bucketlog }: Call, translations: Translations = {}): Failure {
  const as = (name: ErrorName, detail: string): Failure => ({ errorCode: ERROR[name], errorMessage: detail || null });
  const { observer } = bucketlog.context;
  if (error instanceof KafkaError) return as(error.errorName, error.message);
  if (error instanceof LaneClosed) return as("UNKNOWN_TOPIC_OR_PARTITION", "The topic has been deleted.");
  if (error instanceof ProducerRefusal)
    return as(translations[error.reason] ?? BY_REFUSAL[error.reason], error.message);
  // As in Kafka, where the marker that ends a transaction also fences its epoch.
  if (error instanceof TransactionRefused && error.reason === "transaction_ended")
    return as("INVALID_PRODUCER_EPOCH", error.message);
  if (error instanceof MalformedBatch) return as("INVALID_RECORD", `The records are not valid: ${error.message}.`);
  if (!(error instanceof BucketlogError)) {
    observer.warn(`Unexpected error: ${withoutMessage(error)}`);
    return as("UNKNOWN_SERVER_ERROR", "Bucketlog has met a bug. The server's log has the details.");
  }
  const { code, message } = error;
  if (["storage_unavailable", "outcome_unknown", "data_damaged", "format_too_new"].includes(code))
    observer.warn(message);
  return as(
    nameByFields(error, translations) ?? translations[code] ?? BY_CODE[code] ?? "UNKNOWN_SERVER_ERROR",
    message,
  );
}

function nameByFields(
  { code, fields: { resource, field } }: BucketlogError,
  translations: Translations,
): ErrorName | undefined {
  if (code === "forbidden") {
    if (resource === "topic") return "TOPIC_AUTHORIZATION_FAILED";
    if (resource === "transaction") return "TRANSACTIONAL_ID_AUTHORIZATION_FAILED";
    return resource === "group" || resource === "queue" ? "GROUP_AUTHORIZATION_FAILED" : "CLUSTER_AUTHORIZATION_FAILED";
  }
  if (code !== "invalid_request" || typeof field !== "string") return undefined;
  if (field.startsWith("config")) return "INVALID_CONFIG";
  if (field.startsWith("records")) return field.endsWith("timestamp") ? "INVALID_TIMESTAMP" : "INVALID_RECORD";
  const byField: Record<string, ErrorName> = {
    name: translations.bad_topic_name ?? "UNKNOWN_TOPIC_OR_PARTITION",
    group: "INVALID_GROUP_ID",
    partitions: "INVALID_PARTITIONS",
    producer: "UNKNOWN_PRODUCER_ID",
    pattern: "INVALID_REGULAR_EXPRESSION",
  };
  return byField[field];
}

/** Returns the result of `work`, or Kafka's error fields if it throws. */
export async function attempt<Result extends object>(
  call: Call,
  work: () => Promise<Result | undefined> | Result | undefined,
  translations?: Translations,
): Promise<Partial<Result> & Partial<Failure>> {
  try {
    return (await work()) ?? {};
  } catch (error) {
    return failureOf(error, call, translations) as Partial<Result> & Failure;
  }
}
