/** By their row in docs/kafka.md. A line is: API and step | field | Apache Kafka's value | Bucketlog's. */
export const DELIBERATE = {
  Transactions: [
    /^DescribeProducers: after both \| \S+\.(?:CoordinatorEpoch \| 0 \| -1|LastSequence \| -1 \| 1|ProducerEpoch \| 2 \| 1)$/,
  ],
  "APIs and versions": [/^ApiVersions: versions \| (?:ApiKeys|FinalizedFeatures|SupportedFeatures)/],
  Replication: [/^CreateTopics: three replicas \| \S+ErrorCode \| 38 \| 0$/],
  Settings: [
    /^CreateTopics: .* \| \S+Configs\.(?:length \||\S+ \| \S+ \| undefined$|idempotency\.window\.|schema\.|table\.enabled)/,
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
    /^(?:Metadata|ListOffsets|DescribeShareGroupOffsets): .*LeaderEpoch \| 0 \| \d{9}$/,
  ],
  DeleteRecords: [/^DeleteRecords: a compacted topic \| \S+ErrorCode \| 44 \| 0$/],
  "Joining a group": [
    /^JoinGroup: without an id \| ErrorCode \| 79 \| 0$/,
    /^JoinGroup: a session of two seconds \| ErrorCode \| 26 \| 0$/,
    /^JoinGroup: rolling, another type \| MemberID \| "" \| "member 0"$/,
  ],
  "Heartbeats of the newer groups": [
    /^ConsumerGroupHeartbeat: (?:it has given one up|the epoch before, after a lost answer) \| Assignment/,
    /^ConsumerGroupHeartbeat: .* \| HeartbeatIntervalMillis \| 5000 \| 500$/,
    /^(?:Consumer|Share)GroupHeartbeat: (?:leaving )?no such group \| ErrorCode \| 69 \| 25$/,
  ],
  "Describing a KIP-848 group": [/^DescribeGroups: KIP-848 \| Groups\.0\.(?:Members|Protocol|State)/],
  "Groups' settings": [
    /^IncrementalAlterConfigs: a group, a short session \| \S+ErrorCode \| 40 \| 0$/,
    /^IncrementalAlterConfigs: a group, uncommitted reads \| \S+ErrorCode \| 0 \| 40$/,
  ],
  Acknowledgements: [/^ShareAcknowledge: one that (?:does not exist|is settled) \| \S+ErrorCode \| (?:42|0) \| 121$/],
  ACLs: [/^CreateAcls: (?:a deny rule|a host|an operation that no permission is) \| \S+ErrorCode \| 0 \| 42$/],
  "Log directories": [
    /^DescribeLogDirs: two partitions \| Dirs\.0\.(?:Dir \| \S+ \| "\/bucketlog"|(?:Total|Usable)Bytes \| 1 \| -1)$/,
  ],
  "Odd requests": [/^ShareFetch: no such topic \| ErrorCode \| -1 \| 0$/],
};

/**
 * Seen only when maintenance runs between a DeleteRecords and a fetch: it has erased "a" and "b" from the first batch,
 * which Apache Kafka keeps whole. "c" must be left at its offset, and every later batch must be the same.
 */
export const AFTER_MAINTENANCE =
  /^Fetch: at the start \| \S+RecordBatches \| "0 \w+(,.*)" \| "0 \w+000000010e00000401026300\1"$/;

/** The same for odd requests. A line is: API and what was changed | Apache Kafka's errors | Bucketlog's. */
export const DELIBERATE_FOR_ODD = {
  Replication: [/^CreateTopics: \S+ReplicationFactor=100 \| 38 \| none$/],
  "Heartbeats of the newer groups": [/^(?:Consumer|Share)GroupHeartbeat: MemberEpoch=\S+ \| 69 \| 25$/],
  ACLs: [/^DescribeAcls: (?:Operation|\w+Type)=\S+ \| (?:none|closed) \| 42$/],
  "Odd requests": [
    /^(?:DescribeShareGroupOffsets|Fetch|ListOffsets|IncrementalAlterConfigs): \S+ \| -1 \| (?:none|24|40)$/,
    /^ListOffsets: \S+="twice" \| 42 \| none$/,
    /^IncrementalAlterConfigs: \S+ResourceName="" \| 42 \| 17$/,
    /^ShareAcknowledge: GroupID="" \| 122 \| 42$/,
  ],
};
