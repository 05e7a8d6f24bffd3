// Each client has a small program with the same arguments:
//   produce BROKER TOPIC [SETTING=VALUE...]               lines of a key, a tab and a value; it adds a header "from"
//   consume BROKER TOPIC GROUP COUNT [SETTING=VALUE...]   prints key, value and header, then commits and leaves
//   transact BROKER TOPIC GROUP [SETTING=VALUE...]        sends its lines twice, with offsets for the group: it aborts the
//                                                         first transaction, at offset 2, and commits the second, at 1
// They have their libraries' defaults, but for reading from the earliest offset.
import { join } from "node:path";
import { java, kcat, tool } from "./processes.js";

const python = (name) => (args) => [
  tool("kafka-python/bin/python"),
  join(import.meta.dirname, "python/clients.py"),
  name,
  ...args,
];
const go = (name) => (args) => [tool("go/clients"), name, ...args];

/** It only consumes. */
export const kafkaGo = go("kafka-go");
/** It has no codecs or transactions here. */
export const platformatic = (args) => [process.execPath, join(import.meta.dirname, "platformatic.js"), ...args];
/** The clients that can use KIP-848, which `group.protocol=consumer` turns on. */
export const KIP_848_CLIENTS = ["java", "confluent-kafka", "franz-go"];
/** As the group, it makes Java and confluent-kafka assign themselves partition 0 and commit nothing. */
export const NO_GROUP = "-";

export const CLIENTS = {
  java: (args) => [...java("Client"), ...args],
  kcat([action, broker, topic, ...rest]) {
    const settings = rest.filter((word) => word.includes("=")).flatMap((setting) => ["-X", setting]);
    const own =
      action === "produce"
        ? ["-P", "-t", topic, "-K", "\t", "-H", "from=kcat"]
        : ["-X", "auto.offset.reset=earliest", "-c", rest[1], "-f", "%k\t%s\t%h\n", "-G", rest[0], topic];
    return [kcat(), "-b", broker, ...settings, ...own];
  },
  "confluent-kafka": python("confluent-kafka"),
  "kafka-python": python("kafka-python"),
  "franz-go": go("franz-go"),
  sarama: go("sarama"),
};

export const linesOf = (text) => text.split("\n").filter(Boolean);

/** Every record of a topic, read over HTTP, as a client's program would print it. */
export async function linesOverHttp(http, topic) {
  const lines = [];
  for (const { partition } of (await http.get(`/v1/topics/${topic}`)).body.partitions) {
    for (const { key, value, headers } of await http.readAll(topic, partition))
      lines.push([key, value, ...headers.map((header) => `${header.key}=${header.value}`)].join("\t"));
  }
  return lines;
}
