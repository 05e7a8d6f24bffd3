// The public API of `bucketlog/cdk`. It stays compatible from one release to the next.
export { Bucketlog } from "./bucketlog.ts";
export { QueueSource, TopicSource } from "./event-sources.ts";
export type { GrantedAccess, GroupMetricOptions, QueueHandle, TopicHandle } from "./handles.ts";
export type { IBucketlog } from "./log-base.ts";
export type {
  BucketlogAttributes,
  BucketlogProps,
  DeclaredKey,
  FastIntakeProps,
  GrantProps,
  GlueProps,
  JwtProps,
  KafkaEndpoint,
  KeyPermission,
  KeyProps,
  KeyRotation,
  MqttProps,
  QueueProps,
  QueueSourceProps,
  ServersProps,
  TopicProps,
  TopicSourceProps,
} from "./props.ts";
