/** By their row in docs/kafka.md. A line is: API and step | field | Apache Kafka's value | Bucketlog's. */
export const DELIBERATE = {
  Transactions: [
    /^DescribeProducers: after both \| \S+\.(?:CoordinatorEpoch \| 0 \| -1|LastSequence \| -1 \| 1|ProducerEpoch \| 2 \| 1)$/,
  ],
  "APIs and versions": [/^ApiVersions: versions \| (?:ApiKeys|FinalizedFeatures|SupportedFeatures)/],
  Replication: [/^CreateTopics: three replicas \| \S+ErrorCode \| 38 \| 0$/],
  Settings: [
    /^CreateTopics: .* \| \S+Configs\.(?:length \||\S+ \| \S+ \| undefined$|idempotency\.window\.)/,
    /\.Configs\.(?:segment\.(?:ms|bytes)|message\.timestamp\.after\.max\.ms)\.Value \| "(?:604800000|1073741824|3600000)"/,
    /\.Configs\.min\.insync\.replicas\.Source \| 3 \| 5$/,
  ],
  Compression: [
    /^Produce: zstd \| \S+ErrorCode \| 76 \| 0$/,
    /^Fetch: the codecs \| \S+ \| (?:3 \| 4$|".*,2 \w+" \| ".*,3 \w+"$)/,
  ],
  "Produce's answer": [
    /^Produce: .*LogStartOffset \| 0 \| -1$/,
    /^Produce: sequence 0 again \| \S+LogAppendTime \| \d+ \| -1$/,
  ],
  "Fetch sessions": [/^Fetch: asking for a session \| SessionID \| \d+ \| 0$/],
  "Leader epochs": [
    /^Fetch: an unknown leader epoch \| \S+ErrorCode \| 75 \| 0$/,
    /^OffsetFetch: .*LeaderEpoch \| 0 \| -1$/,
    /^(?:Metadata|ListOffsets): .*LeaderEpoch \| 0 \| \d{9}$/,
  ],
  DeleteRecords: [/^DeleteRecords: a compacted topic \| \S+ErrorCode \| 44 \| 0$/],
  "Joining a group": [
    /^JoinGroup: without an id \| ErrorCode \| 79 \| 0$/,
    /^JoinGroup: a session of two seconds \| ErrorCode \| 26 \| 0$/,
  ],
};

/**
 * Seen only when maintenance runs between a DeleteRecords and a fetch: it has erased "a" and "b" from the first batch,
 * which Apache Kafka keeps whole. "c" must be left at its offset, and every later batch must be the same.
 */
export const AFTER_MAINTENANCE =
  /^Fetch: at the start \| \S+RecordBatches \| "0 \w+(,.*)" \| "0 \w+000000010e00000401026300\1"$/;
