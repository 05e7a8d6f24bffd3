// Feeds every version of every API damaged frames, and Produce damaged batches. It prints what became of them.
import fc from "fast-check";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { APIS } from "../../src/kafka/apis/index.ts";
import { Brokers } from "../../src/kafka/brokers.ts";
import { FrameWriter, MalformedFrame } from "../../src/kafka/codec/bytes.ts";
import { dispatch } from "../../src/kafka/dispatch.ts";
import { KafkaError } from "../../src/kafka/errors.ts";
import { FetchPositions } from "../../src/kafka/fetch-positions.ts";
import { groupFrontEndsOf } from "../../src/kafka/group-front-ends.ts";
import { DEFAULT_KAFKA_LIMITS } from "../../src/kafka/limits.ts";
import { Login } from "../../src/kafka/sasl/login.ts";
import { AT, Batch } from "../../src/records/batch.ts";
import { CODEC_NAMES } from "../../src/records/codec.ts";
import { loadCodec } from "../../src/records/compression.ts";
import { batchOf, produceAnswer, produceRequest, request } from "../support/frames.js";
import { byLength } from "../support/length.js";
import "../support/seed.js";
import { readAll, World } from "../support/world.js";

const world = new World(systemRuntime);
const bucketlog = world.process();
const brokers = new Brokers(bucketlog, { host: "localhost", port: 1 });
const groups = groupFrontEndsOf(bucketlog);
const counts = { answered: 0, closed: 0, stored: 0, refused: 0 };
await Promise.all(["t", "batches"].map((name) => bucketlog.topics.create({ name })));

async function send(frame) {
  const login = new Login(bucketlog, "anybody");
  const caller = {
    bucketlog,
    brokers,
    groups,
    listener: { ...DEFAULT_KAFKA_LIMITS, usesTls: false },
    arrivalMs: Date.now(),
    login,
    peer: {},
    positions: new FetchPositions(),
    clientHost: "",
    signal: AbortSignal.abort(),
    letNextBegin() {},
    reservation: bucketlog.answerBudget.newReservation(),
  };
  bucketlog.calls.length = 0;
  try {
    return Buffer.concat((await dispatch(frame, caller, () => undefined)) ?? []);
  } catch (error) {
    if (!(error instanceof MalformedFrame || error instanceof KafkaError)) throw error;
  }
}

/** A well-formed request, made by writing down whatever the API's decoder asks to read. */
function soundFrame(api, version, choices) {
  const writer = Object.assign(new FrameWriter(), { flexible: version >= api.flexibleFrom });
  let choiceIndex = 0;
  const pick = (options) => options[choices[choiceIndex++ % choices.length] % options.length];
  const noted = (method, size, value) => (writer[method](size, value), value);
  writer.noTags();
  api.decode({
    version,
    int: (size) => noted("int", size, pick([0, 0, 0, 1, 2, -1, -2, 100, ...(size > 2 ? [5000, 2 ** 31 - 1] : [])])),
    length: (size) => noted("length", size, pick([1, 1, 1, 1, 0, 2])),
    take: (size) => noted("put", Buffer.alloc(size, "t")) ?? Buffer.alloc(size),
    countElements() {},
    skipTags: () => writer.noTags(),
  });
  return request(api.key, version, 1, ...writer.finish()).subarray(4);
}

const harms = fc.array(
  fc.tuple(
    fc.nat(),
    fc.constantFrom("cut", [0], [1], [0x7f], [0xff], [0x7f, 0xff, 0xff, 0xff], [0xff, 0xff, 0xff, 0x7f]),
  ),
  { maxLength: 3 },
);

function harm(bytes, plan, from) {
  for (const [place, patch] of plan) {
    const at = from + (place % Math.max(1, bytes.length - from));
    if (patch === "cut") bytes = bytes.subarray(0, at);
    else Buffer.from(patch).copy(bytes, at);
  }
  return bytes;
}

const versions = APIS.flatMap((api) =>
  Array.from({ length: api.versions[1] - api.versions[0] + 1 }, (_, step) => [api.key, api.versions[0] + step]),
);
await fc.assert(
  fc.asyncProperty(
    fc.constantFrom(...versions),
    fc.array(fc.nat(1000), { minLength: 8 }),
    harms,
    async ([key, version], choices, plan) => {
      const frame = soundFrame(
        APIS.find((api) => api.key === key),
        version,
        choices,
      );
      counts[(await send(harm(frame, plan, 8))) ? "answered" : "closed"]++;
      if (key === 20) await bucketlog.topics.create({ name: "t" }).catch(() => undefined);
    },
  ),
  { numRuns: byLength({ short: 1000, long: 20_000 }) },
);

const codecs = [undefined, ...(await Promise.all(CODEC_NAMES.map(loadCodec)))];
await fc.assert(
  fc.asyncProperty(fc.nat(codecs.length - 1), harms, async (codec, plan) => {
    const headers = [{ key: Buffer.from("h"), value: null }];
    const bytes = harm(
      batchOf(["a", "b".repeat(40), "c"], { codec: codecs[codec] }, { headers, timestamp: 1000 }),
      plan,
      AT.attributes,
    );
    // With its length and checksum mended, the damage has to be found by decoding it.
    bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length);
    bytes.writeUInt32BE(new Batch(bytes).computeChecksum(), AT.checksum);
    counts[
      produceAnswer(await send(produceRequest(1, "batches", bytes).subarray(4))).error === 0 ? "stored" : "refused"
    ]++;
  }),
  { numRuns: byLength({ short: 500, long: 10_000 }) },
);

const bugs = world.warnings.filter((warning) => /Unexpected/.test(warning));
if ((await readAll(bucketlog, "batches")).length !== 3 * counts.stored)
  bugs.push("What was stored does not read back.");
console.log(JSON.stringify({ ...counts, bugs }));
