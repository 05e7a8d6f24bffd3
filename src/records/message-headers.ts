// The headers in which a record keeps what MQTT and AMQP both know about a message, so that each can show the other's.

export const MESSAGE_HEADERS = {
  contentType: "bucketlog-content-type",
  correlationId: "bucketlog-correlation-id",
  replyTo: "bucketlog-reply-to",
} as const;

/** What the headers begin with that only one of the two protocols has a use for. */
export const OWN_HEADERS = { mqtt: "bucketlog-mqtt-", amqp: "bucketlog-amqp-" } as const;
