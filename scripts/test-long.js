// npm run test:long -- [PART...]     Runs the named parts, or all of them, one after another. --list names them.
import { spawnSync } from "node:child_process";

/**
 * Each part is a shell command. It runs with TEST_LENGTH=long, so tests that choose their size with `byLength`
 * (test/support/length.js) take the long one. `.ci/run` has a short form of every part but `localstack`.
 */
const PARTS = {
  seeds: { about: "10,000 seeds of the simulator", command: "npm run simulate -- --seeds 10000" },
  subscriptions: {
    about: "10,000 seeds of the simulator's subscriptions",
    command: "npm run simulate -- --of subscriptions --seeds 10000",
  },
  transactions: {
    about: "10,000 seeds of the simulator's transactions",
    command: "npm run simulate -- --of transactions --seeds 10000",
  },
  "kafka-groups": {
    about: "10,000 seeds of the simulator's KIP-848 groups and share groups",
    command: "npm run simulate -- --of kafka-groups --seeds 10000",
  },
  "mqtt-amqp": {
    about: "300 seeds of MQTT's simulation, and longer fuzzing of MQTT and AMQP",
    command: "npx vitest run test/mqtt test/amqp",
  },
  breakages: {
    about: "every breakage, with the seeds that catch them noted",
    command: "npm run test:breakages -- --remember",
  },
  core: { about: "npm test, with more cases and larger workloads", command: "npm test" },
  workloads: { about: "request counts and killed servers, at full size", command: "npm run test:workloads" },
  node24: { about: "all of npm test on Node 24", command: 'PATH="$PWD/.tools/node24/bin:$PATH" npm test' },
  aws: { about: "the S3 and DynamoDB adapters, with larger workloads", command: "npm run test:aws" },
  localstack: { about: "the storage contract and the main job on LocalStack", command: "npm run test:localstack" },
  faults: { about: "five minutes of faults in real processes", command: "npm run test:faults" },
  interop: {
    about: "Kafka's clients with every codec, its tools, Streams, MirrorMaker 2 and failover",
    command: "npm run test:interop",
  },
  package: { about: "the package installed from git as well as from a tarball", command: "npm run test:package" },
  deploy: { about: "the template and its bundles, with the CDK's own validator", command: "npm run test:deploy" },
  emulator: { about: "every step of the scratch stacks' checks, on MiniStack", command: "npm run test:emulator" },
  release: {
    about: "earlier releases, on each kind of storage and after each signal",
    command: "npm run test:release",
  },
  browser: { about: "the console, with every page in both themes", command: "npm run test:browser" },
  schema: { about: "schemathesis with more examples", command: "npm run test:schema" },
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = names.filter((name) => !Object.hasOwn(PARTS, name));
if (unknown.length > 0) {
  const isListing = names.includes("--list");
  if (!isListing) console.error(`There is no part named ${unknown.join(" or ")}. The parts are:`);
  for (const [name, { about }] of Object.entries(PARTS)) console.log(`  ${name.padEnd(15)}${about}`);
  process.exit(isListing ? 0 : 2);
}

const results = names.map((name) => {
  console.log(`\n== ${name}: ${PARTS[name].about}`);
  const beganMs = Date.now();
  const env = { ...process.env, TEST_LENGTH: "long" };
  const { status } = spawnSync(PARTS[name].command, { shell: true, stdio: "inherit", env });
  return { name, hasPassed: status === 0, seconds: Math.round((Date.now() - beganMs) / 1000) };
});
for (const { name, hasPassed, seconds } of results)
  console.log(`${name}: ${hasPassed ? "passed" : "FAILED"} after ${seconds} s`);
process.exitCode = results.every(({ hasPassed }) => hasPassed) ? 0 : 1;
