// A data folder that an earlier release wrote, opened by today's code.
import { setTimeout as delay } from "node:timers/promises";
import { afterEach, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { batchOf, produceAnswer, produceRequest } from "../support/frames.js";
import { openWire } from "../support/kafka.js";
import { byLength } from "../support/length.js";
import { run, startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";
import { RELEASES } from "./releases.js";
import { Traffic } from "./traffic.js";

afterEach(stopAll);

for (const release of RELEASES) {
  test.each(byLength({ short: ["SIGKILL"], long: ["SIGTERM", "SIGKILL"] }))(
    `a folder that ${release.name} left after %s opens whole, is upgraded, and takes and gives records`,
    async (signal) => {
      const flags = ["--data-dir", scratchFolder()];
      const old = await release.startServer(flags);
      const traffic = await Traffic.begin(old);
      await traffic.produce(old);
      await traffic.consume(old);
      await traffic.produce(old);
      const retry = (server) => apiAt(server.url).produce("keyed", [{ value: "once" }], "", { "idempotency-key": "k" });
      const { body: firstAnswer } = await retry(old);
      await old.stop(signal);

      // A killed server's lease stays live for a few seconds.
      const dryRun = () => run(["upgrade", "--dry-run", "--json", ...flags]);
      await until("the old server's lease to end", async () => (await dryRun()).code === 0 || delay(1000));
      expect(JSON.parse((await dryRun()).stdout).from).toBe(release.level);
      const current = await startServer([...flags, "--allow-private-webhooks"]);
      expect(JSON.parse((await dryRun()).stdout).from).toBe(NEWEST_LEVEL);
      await traffic.produce(current);
      await traffic.consume(current);
      await traffic.produce(current);
      await traffic.subscribe(current);
      await traffic.tabulate(current);
      expect((await retry(current)).body).toEqual(firstAnswer);
      expect(await current.stop()).toMatchObject({ code: 0, stderr: "" });
      expect(await run(["verify", ...flags])).toMatchObject({ code: 0 });
    },
  );

  test(`records without timestamps that ${release.name} has compacted age from their arrival`, async () => {
    const flags = ["--data-dir", scratchFolder()];
    const old = await release.startServer(flags);
    await apiAt(old.url).post("/v1/topics", { name: "t", config: { "cleanup.policy": "compact", "segment.ms": 1 } });
    const wire = await openWire(Number(old.broker.split(":")[1]));
    wire.send(produceRequest(1, "t", batchOf(upTo(3).map(String), {}, { timestamp: -1, key: Buffer.from("k") })));
    expect(produceAnswer(await wire.next()).error).toBe(0);
    await until("compaction", async () => (await apiAt(old.url).readAll("t")).length === 1);
    await old.stop();

    const first = await startServer(flags);
    const change = { config: { "cleanup.policy": "compact,delete" } };
    expect((await apiAt(first.url).call("PATCH", "/v1/topics/t", change)).status).toBe(200);
    await first.stop();
    expect(await run(["maintain", ...flags])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Visited 1 lane"),
    });
    expect(await apiAt((await startServer(flags)).url).readAll("t")).toMatchObject([{ offset: 2, value: "2" }]);
  });
}
