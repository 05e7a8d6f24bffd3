import { once } from "node:events";
import { createServer } from "node:net";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../support/folders.js";
import { run, stopAll } from "../support/program.js";

afterEach(stopAll);

test("each bad Kafka flag stops the server, and is named", async () => {
  const taken = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => taken.close());
  await once(taken, "listening");
  const cases = [
    [["--kafka-port", `${taken.address().port}`], /already in use. Choose another with --kafka-port/],
    [["--kafka-advertise", "0.0.0.0"], /an address that clients can reach/],
    [
      ["--kafka-port", "0", "--kafka-external-port", `${taken.address().port}`],
      /already in use. Choose another with --kafka-external-port/,
    ],
    [["--kafka-external-advertise", "localhost"], /needs --kafka-external-port/],
    [["--kafka-port", "19092", "--kafka-external-port", "19092"], /must differ/],
    [["--kafka-tls-cert", import.meta.filename], /give both/],
    [
      ["--kafka-tls-cert", import.meta.filename, "--kafka-tls-key", import.meta.filename],
      /--kafka-tls-cert: .* holds no certificate/,
    ],
  ];
  for (const [flags, reason] of cases) {
    const { code, stderr } = await run(["serve", "--port", "0", "--data-dir", scratchFolder(), ...flags]);
    expect([code > 0, stderr]).toEqual([true, expect.stringMatching(reason)]);
  }
});
