import assert from "node:assert/strict";
import { startTools } from "../../test/interop/processes.js";

/** Kafka's own perf-test tools, in one JVM that stays warm. Rates are in MB/s of values. */
export function startPerfTools() {
  const jvm = startTools([]);
  async function run(name, broker, line) {
    const { code, printed } = await jvm.run(name.includes(".") ? name : `org.apache.kafka.tools.${name}`, [
      "--bootstrap-server",
      broker,
      ...line.split(" "),
    ]);
    assert.equal(code, 0, printed);
    return printed;
  }
  return {
    stop: jvm.stop,
    topics: (broker, line) => run("TopicCommand", broker, line),
    async produce(broker, topic, count, sizeBytes, settings = [], flags = "", payloadFile) {
      const payloads = payloadFile ? `--payload-file ${payloadFile}` : `--record-size ${sizeBytes}`;
      const load = `--topic ${topic} --num-records ${count} ${payloads} --throughput -1${flags}`;
      const all = ["acks=all", "enable.idempotence=true", ...settings].join(" ");
      const printed = await run("ProducerPerformance", broker, `${load} --command-property ${all}`);
      const [, sent, perSecond] = /^(\d+) records sent, ([\d.]+) records\/sec.*99\.9th/m.exec(printed);
      assert.equal(Number(sent), count, printed.slice(-3000));
      return (perSecond * sizeBytes) / 1e6;
    },
    /** One share consumer with its defaults, in a new group. In records a second. */
    async shareConsume(broker, topic, count) {
      const group = crypto.randomUUID();
      await run(
        "kafka.admin.ConfigCommand",
        broker,
        `--alter --group ${group} --add-config share.auto.offset.reset=earliest`,
      );
      const { code, printed } = await jvm.run("ShareRate", [broker, topic, group, `${count}`]);
      assert.equal(code, 0, printed);
      return Number(/^rate (\d+)/m.exec(printed)[1]);
    },
    /** From when the group has been joined. It must get every record and every byte. */
    async consume(broker, topic, count, sizeBytes, fetchBytes = 1 << 20) {
      const printed = await run(
        "ConsumerPerformance",
        broker,
        `--topic ${topic} --num-records ${count} --timeout 60000 --fetch-size ${fetchBytes}`,
      );
      const [, , mebibytes, , records, , , fetchMs] = printed.trim().split("\n").at(-1).split(", ").map(Number);
      assert.deepEqual([records, Math.round(mebibytes)], [count, Math.round((count * sizeBytes) / 2 ** 20)], printed);
      return (count * sizeBytes) / fetchMs / 1000;
    },
  };
}
