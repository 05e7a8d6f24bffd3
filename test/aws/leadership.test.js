import { afterEach, expect, inject, onTestFinished, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { newAwsStorage } from "../support/aws-services.js";
import { byLength } from "../support/length.js";
import { run, startServer, stopAll } from "../support/program.js";
import { startProxy } from "../support/proxy.js";
import { until } from "../support/wait.js";

const services = inject("services");

afterEach(stopAll);

test.each(byLength({ short: ["SIGSTOP"], long: ["SIGKILL", "SIGSTOP"] }))(
  "a leader that gets %s in mid-compaction loses nothing and blocks no write",
  async (signal) => {
    const { flags } = newAwsStorage(services);
    const servers = [];
    const struck = deferred();
    let segmentsPut = 0;
    for (const index of upTo(3)) {
      // The first segment is the seal's, so the second is compaction's: stored, and not yet swapped in.
      const proxy = await startProxy(services.s3Endpoint, async ({ method, url, forward, reply }) => {
        const answer = await forward();
        if (method === "PUT" && /\/segments\/.*\/0-/.test(url) && ++segmentsPut === 2) {
          servers[index].child.kill(signal);
          struck.resolve({ leader: servers[index], struckAtMs: Date.now() });
        }
        reply(answer);
      });
      onTestFinished(proxy.close);
      servers.push(await startServer([...flags, "--create-storage", "--s3-endpoint", proxy.url]));
    }

    const latest = new Map();
    async function write(server, keys) {
      const records = keys.map((key) => ({ key, value: crypto.randomUUID() }));
      const { status, body } = await apiAt(server.url).produce("t", records);
      expect(status).toBe(200);
      records.forEach(({ key, value }, index) => latest.set(key, { key, value, offset: body.results[index].offset }));
    }
    await apiAt(servers[0].url).post("/v1/topics", {
      name: "t",
      config: { "cleanup.policy": "compact", "segment.ms": 200 },
    });
    await write(
      servers[0],
      upTo(2000).map((index) => `key ${index % 500}`),
    );
    const { leader, struckAtMs } = await struck.promise;

    const others = servers.filter((server) => server !== leader);
    const api = apiAt(others[0].url);
    let serial = 0;
    await until("a new leader", async () => {
      await write(others[serial % 2], [`key ${serial++ % 700}`]).catch((error) =>
        latest.set("a write was blocked", error),
      );
      const [{ leader: id }] = (await api.get("/v1/topics/t")).body.partitions;
      const { servers: live } = (await api.get("/v1/cluster")).body;
      return live.length === 2 && live.some((server) => server.id === id && server.url !== leader.url);
    });
    console.log(
      `After ${signal}, a new leader was in place in ${Date.now() - struckAtMs} ms, with ${serial} writes meanwhile`,
    );

    const expected = () => [...latest.values()].sort((left, right) => left.offset - right.offset);
    const compacted = (reader) =>
      until("compaction", async () => {
        const records = await apiAt(reader.url).readAll("t");
        return records.length <= latest.size && records.map(({ key, value, offset }) => ({ key, value, offset }));
      });
    expect(await compacted(others[1])).toEqual(expected());
    if (signal === "SIGSTOP") {
      leader.child.kill("SIGCONT");
      await write(leader, ["key 0", "after waking"]);
      await until("its lease", async () => (await api.get("/v1/cluster")).body.servers.length === 3);
      expect(await compacted(leader)).toEqual(expected());
    }
    expect(await run(["verify", ...flags])).toMatchObject({ code: 0, stdout: expect.stringContaining("all sound") });
  },
);
