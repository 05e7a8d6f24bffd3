import { randomBytes } from "node:crypto";
import { afterEach, expect, test } from "vitest";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { logLinesOf, startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

afterEach(stopAll);

// A limit on the size of files stands in for a full disk here. test/faults/full-disk.test.js fills a real one.
test.each([
  ["the table's file", 3000],
  ["an object", 500_000],
])("when %s cannot grow, the server is not ready, and every line of its log is JSON", async (_, valueBytes) => {
  const server = await startServer(["--data-dir", scratchFolder()], { shell: 'ulimit -f 400; exec "$@"' });
  const api = apiAt(server.url);
  const produce = (sizeBytes) => api.produce("t", [{ value: randomBytes(sizeBytes / 2).toString("hex") }]);
  let [stored, answer] = [0, await produce(2)];
  for (; answer.status === 200 && stored < 500; stored++) answer = await produce(valueBytes);
  expect([stored > 0, answer.status]).toEqual([true, 503]);
  const statuses = [(await api.get("/health")).status, (await api.get("/ready")).status];
  expect(await api.readAll("t")).toHaveLength(stored);
  const messages = logLinesOf((await server.stop()).stderr).map(({ message }) => message);
  expect([statuses, messages]).toEqual([
    [200, 503],
    expect.arrayContaining([expect.stringMatching(/disk .* is full/)]),
  ]);
});

test("Node's own warnings are lines of the log too", async () => {
  const script = "process.on('SIGUSR2',()=>process.emitWarning('odd'))";
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${script}` };
  const server = await startServer(["--data-dir", scratchFolder()], { env });
  server.child.kill("SIGUSR2");
  await until("the warning", () => server.printed().stderr.includes("odd"));
  expect(logLinesOf((await server.stop()).stderr)).toMatchObject([{ level: "warn", message: "Warning: odd" }]);
});
