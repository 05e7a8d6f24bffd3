import { upTo } from "../base/collections.ts";

/** Where MQTT's items are. Sessions are spread over several spaces, since DynamoDB limits the writes to each. */
export const MQTT_SPACES = { sessions: upTo(16).map((shard) => `mqtt-sessions/${shard}`), shares: "mqtt-shares" };
