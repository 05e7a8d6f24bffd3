import fc from "fast-check";
import rhea from "rhea";
import { expect, test } from "vitest";
import { PROTOCOL_HEADER } from "../../src/amqp/frames.ts";
import { recordOf } from "../../src/amqp/message-to-record.ts";
import { ValueReader } from "../../src/amqp/read-values.ts";
import { messageOf } from "../../src/amqp/record-to-message.ts";
import { readSections } from "../../src/amqp/sections.ts";
import { binary, boolean, composite, map, NULL, string, symbol, ubyte, uint } from "../../src/amqp/types.ts";
import { headerOf } from "../../src/records/record.ts";
import { amqpServer, data, encoded, frame, saslPlain } from "../support/amqp.js";
import { damaged } from "../support/damage-bytes.js";
import { byLength } from "../support/length.js";
import { headersOf } from "../support/mqtt.js";
import { scenario } from "../support/world.js";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const stored = (record) => ({ offset: 0, timestamp: 5, key: null, value: Buffer.from("v"), headers: [], ...record });
const typed = (type, arbitrary) => arbitrary.map((value) => ({ type, value }));
const bytes = (constraints) => fc.uint8Array(constraints).map((array) => Buffer.from(array));
const exactly = (length) => bytes({ minLength: length, maxLength: length });
const whole = (bits, isSigned) =>
  fc.integer({ min: isSigned ? -(2 ** (bits - 1)) : 0, max: 2 ** (bits - isSigned) - 1 });
const text = fc.string({ unit: "binary" });
const long = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
const simple = fc.oneof(
  fc.constant(NULL),
  typed("boolean", fc.boolean()),
  ...Object.entries({ ubyte: [8, 0], ushort: [16, 0], uint: [32, 0], byte: [8, 1], short: [16, 1], int: [32, 1] }).map(
    ([type, shape]) => typed(type, whole(...shape)),
  ),
  typed("ulong", fc.bigInt({ min: 0n, max: 2n ** 64n - 1n })),
  typed("long", long),
  typed("timestamp", long),
  typed("float", fc.float()),
  typed("double", fc.double()),
  typed("char", fc.oneof(fc.integer({ min: 0, max: 0xd7ff }), fc.integer({ min: 0xe000, max: 0x10ffff }))),
  ...Object.entries({ uuid: 16, decimal32: 4, decimal64: 8, decimal128: 16 }).map(([type, size]) =>
    typed(type, exactly(size)),
  ),
  typed("binary", bytes({ maxLength: 300, size: "max" })),
  typed("string", text),
  typed("symbol", fc.string()),
);
const section = (descriptor, arbitrary) => arbitrary.map((item) => ({ descriptor, ...item }));
const mapOf = (key) =>
  fc.uniqueArray(fc.tuple(key, simple), { minLength: 1, selector: ([{ value }]) => value }).map(map);
const list = typed("list", fc.array(simple));
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const body = fc.oneof(
  fc.array(section("data", typed("binary", bytes())), { maxLength: 3 }),
  fc.array(section("amqp-sequence", list), { minLength: 1, maxLength: 2 }),
  fc.tuple(section("amqp-value", fc.oneof(simple, list, mapOf(simple)))),
);
const [id, name] = [
  fc.oneof(
    typed("ulong", fc.bigInt({ min: 0n, max: 9n })),
    typed("uuid", exactly(16)),
    typed("binary", bytes()),
    typed("string", text),
  ),
  typed("string", text),
];
const properties = fc
  .tuple(
    id,
    ...[
      typed("binary", bytes()),
      name,
      name,
      name,
      id,
      typed("symbol", fc.string()),
      typed("symbol", fc.string()),
      typed("timestamp", long),
      typed("timestamp", long),
      name,
      typed("uint", fc.nat()),
      name,
    ].map(maybe),
  )
  .map((fields) => composite("properties", fields));

test("a message comes back from its record with every section and type as it was sent", () => {
  const keys = typed("string", fc.oneof(text, fc.constantFrom("__proto__", "constructor")));
  const parts = [
    maybe(section("message-annotations", mapOf(typed("symbol", fc.string())))),
    maybe(properties),
    maybe(section("application-properties", mapOf(keys))),
    body,
    maybe(section("footer", mapOf(typed("symbol", fc.string())))),
  ];
  fc.assert(
    fc.property(
      fc.boolean(),
      fc.nat(255),
      maybe(fc.integer({ min: 1, max: 2 ** 32 - 1 })),
      fc.tuple(...parts),
      (isDurable, priority, ttlMs, sections) => {
        const header = composite("header", [
          boolean(isDurable),
          ubyte(priority),
          ttlMs && uint(ttlMs),
          boolean(true),
          uint(0),
        ]);
        const sent = encoded(header, ...sections.flat().filter(Boolean));
        expect(messageOf(stored(recordOf(sent, 0)), 1).toString("hex")).toBe(sent.toString("hex"));
      },
    ),
    { numRuns: byLength({ short: 400, long: 50_000 }) },
  );
});

test("a message is plain to other readers", () => {
  const sent = {
    subject: "orders/1",
    message_id: "m1",
    correlation_id: "c1",
    content_type: "text/plain",
    body: "héllo",
    application_properties: {
      city: "Lyon",
      count: rhea.types.wrap_int(-3),
      share: rhea.types.wrap_float(0.1),
      ok: true,
    },
  };
  const record = recordOf(rhea.message.encode(sent), 0);
  expect([`${record.key}`, `${record.value}`]).toEqual(["orders/1", "héllo"]);
  expect(Object.fromEntries(headersOf(record))).toEqual({
    city: "Lyon",
    count: "-3",
    share: "0.1",
    ok: "true",
    "bucketlog-amqp-message-id": "m1",
    "bucketlog-correlation-id": "c1",
    "bucketlog-content-type": "text/plain",
    "bucketlog-amqp-layout": '{"body":"string","types":{"count":"int","share":"float","ok":"boolean"}}',
    "bucketlog-priority": "4",
  });
  expect(rhea.message.decode(messageOf(stored(record), 3))).toMatchObject({
    ...sent,
    application_properties: { city: "Lyon", count: -3, ok: true },
    delivery_count: 2,
  });

  const structured = { a: [1, "two", null], big: rhea.types.wrap_ulong(Buffer.alloc(8, 0xff)), bytes: Buffer.of(0xff) };
  const ofMap = recordOf(rhea.message.encode({ group_id: "g", body: structured }), 0);
  expect([`${ofMap.key}`, `${ofMap.value}`]).toEqual([
    "g",
    '{"a":[1,"two",null],"big":18446744073709551615,"bytes":"/w=="}',
  ]);
  expect(`${rhea.message.decode(messageOf(stored({ ...ofMap, value: Buffer.from("changed") }), 1)).body.content}`).toBe(
    "changed",
  );
});

test("a message's time to live is what is left of it", () => {
  const record = { ...stored({ headers: [headerOf("bucketlog-ttl-ms", "60000")] }), timestamp: 5000 };
  expect([6200, 0, 99_000].map((nowMs) => rhea.message.decode(messageOf(record, 1, nowMs)).ttl)).toEqual([
    58_800, 60_000, 1,
  ]);
});

test("another producer's record is a data section, with its key as the subject and its headers as properties", () => {
  const headers = [
    headerOf("a", "first"),
    headerOf("a", "last"),
    headerOf("raw", Buffer.of(0xff)),
    headerOf("bucketlog-ttl-ms", "500"),
  ];
  const message = rhea.message.decode(messageOf(stored({ key: Buffer.from("k"), headers }), 1));
  expect(message).toMatchObject({
    subject: "k",
    durable: true,
    priority: 0,
    ttl: 500,
    creation_time: new Date(5),
    body: { content: Buffer.from("v") },
  });
  expect(message.application_properties).toEqual({ a: "last", raw: Buffer.of(0xff) });
  expect(rhea.message.decode(messageOf(stored({ key: Buffer.of(0xff), value: null }), 1))).toMatchObject({
    body: null,
    application_properties: { "bucketlog-key": Buffer.of(0xff) },
  });
});

test("whatever a producer puts in the reserved headers, the message is well formed", () => {
  const names = ["layout", "annotations", "body", "footer", "message-id", "creation-time", "group-sequence"].map(
    (part) => `bucketlog-amqp-${part}`,
  );
  const odd = fc.oneof(
    fc.jsonValue(),
    fc.constantFrom("string", "list", "ulong", "uuid", "char", "constructor", [1], [-1, 2], [0.5, 0.5], {
      checksum: 0,
    }),
  );
  const layout = fc
    .record({
      body: odd,
      priority: odd,
      durable: odd,
      types: fc.oneof(odd, fc.dictionary(fc.constantFrom("a", ...names), odd)),
    })
    .map(JSON.stringify);
  const header = fc.tuple(
    fc.constantFrom("a", "bucketlog-content-type", ...names),
    fc.oneof(layout, fc.base64String(), bytes(), fc.bigInt().map(String)),
  );
  fc.assert(
    fc.property(fc.array(header), layout, bytes({ maxLength: 2 }), (pairs, last, value) => {
      const headers = [["bucketlog-amqp-layout", last], ...pairs].map((pair) => headerOf(...pair));
      expect(readSections(messageOf(stored({ value, headers }), 1)).body.length).toBeGreaterThan(0);
    }),
    { numRuns: byLength({ short: 300, long: 20_000 }) },
  );
});

test("values that would take much time or memory are refused", () => {
  const read = (bytes) => () => new ValueReader(bytes).read();
  expect(read(hex("f0 00000005 ffffffff 40"))).toThrow(/more than 100000 values/);
  expect(read(Buffer.alloc(100_000))).toThrow(/nested/);
  expect(read(hex("c0ff01".repeat(100)))).toThrow(/nested/);
  expect(read(hex("d0 00000004 7fffffff"))).toThrow(/too soon/);
  expect(read(hex("b0 ffffffff"))).toThrow(/too soon/);
});

scenario("a malformed or oversized frame closes its own connection, with the cause", async (world, time) => {
  const server = await amqpServer(world);
  const cases = [
    [hex("7fffffff"), "connection:framing-error", /announces 2147483647 bytes/],
    [hex("00000004"), "connection:framing-error", /announces 4 bytes/],
    [hex("00000008 09000000"), "connection:framing-error", /data offset/],
    [hex("0000000c 02000000 005312ff"), "decode-error", /no type with the code 255/],
    [frame("flow", [string("a")]), "decode-error", /field 0 of flow must be a uint/],
    [frame("transfer", [uint(7)]), "session:unattached-handle", /handle 7/],
    [frame("end", [], undefined, 9), "not-allowed", /Channel 9/],
  ];
  for (const [bytes, condition, cause] of cases) {
    const client = await server.connect();
    client.write(bytes);
    expect((await client.rest()).map(({ fields }) => fields[0])).toEqual([
      ["error", `amqp:${condition}`, expect.stringMatching(cause)],
    ]);
    expect(client.isClosed).toBe(true);
  }
  const early = [
    [hex("414d5150 00000901"), /0-9-1/],
    [hex("16030102 00010001"), /TLS/],
    [Buffer.concat([PROTOCOL_HEADER.sasl, hex("00010000")]), /to 16384/],
    [PROTOCOL_HEADER.sasl, /within 30 s/],
  ];
  for (const [bytes, cause] of early) {
    const client = server.accept();
    client.write(bytes);
    expect((await client.rest(31_000))[0]).toEqual({ name: "header", id: 3 });
    expect([client.isClosed, world.warnings.at(-1)]).toEqual([true, expect.stringMatching(cause)]);
    await time.sleep(300);
  }
});

scenario("heartbeats go both ways", async (world, time) => {
  const client = await (await amqpServer(world, { idleMs: 5000 })).connect({ idleMs: 1000 });
  for (let beats = 0; beats < 4; beats++) {
    client.write(hex("00000008 02000000"));
    await time.sleep(9000);
  }
  expect([client.heartbeats >= 72, client.isClosed]).toEqual([true, false]);
  expect((await client.next(2000)).fields[0][2]).toMatch(/no whole frame for 10 s/);
});

scenario("fuzzing: damaged conversations end cleanly, and leave nothing held", async (world, time) => {
  const server = await amqpServer(world, { idleMs: 3_600_000, queue: { maxAttempts: 2, deadLetterTopic: null } });
  const bystander = await server.connect();
  const attach = (handle, isReceiver) =>
    frame("attach", [
      string(`l${handle}`),
      uint(handle),
      boolean(isReceiver),
      ubyte(2),
      ubyte(0),
      composite("source", [string("jobs")]),
      composite("target", [string("jobs")]),
      NULL,
      NULL,
      uint(0),
    ]);
  const message = rhea.message.encode({
    ttl: 9000,
    priority: 7,
    subject: "s",
    message_annotations: { "x-opt-delivery-delay": 5 },
    application_properties: { a: 1.5 },
    body: { list: [1, "a"] },
  });
  const transfer = (id, payload, more) =>
    frame("transfer", [uint(0), uint(id), binary(Buffer.of(id)), uint(0), NULL, boolean(more)], payload);
  const conversation = [
    PROTOCOL_HEADER.sasl,
    saslPlain("p"),
    PROTOCOL_HEADER.amqp,
    frame("open", [string("c"), NULL, uint(512), NULL, uint(1000)]),
    frame("begin", [NULL, uint(0), uint(5), uint(5)]),
    attach(0, false),
    attach(1, true),
    frame("flow", [uint(0), uint(5), uint(0), uint(5), uint(1), uint(0), uint(3), NULL, boolean(false), boolean(true)]),
    transfer(0, message, false),
    transfer(1, message.subarray(0, 9), true),
    transfer(1, message.subarray(9), false),
    transfer(2, encoded(data("x".repeat(600))), false),
    frame("disposition", [
      boolean(true),
      uint(0),
      uint(1),
      boolean(false),
      composite("rejected", [composite("error", [symbol("e")])]),
    ]),
    frame("detach", [uint(1), boolean(true)]),
    frame("end"),
    frame("close"),
  ];
  let received = 0;
  for (let run = 0; run < byLength({ short: 150, long: 10_000 }); run++) {
    const client = server.accept();
    for (const piece of damaged(conversation, time.random)) {
      client.write(piece);
      await time.sleep(5);
    }
    received += client.transfersSeen > 0;
    client.cut();
  }
  await time.sleep(5000);
  expect(received).toBeGreaterThan(15);
  expect(world.warnings.filter((warning) => !/^(Closed the|More) AMQP/.test(warning))).toEqual([]);
  const { connections } = server.services;
  expect([
    connections.size,
    connections.budget.waitingBytes,
    connections.budget.incompleteBytes,
    bystander.isClosed,
  ]).toEqual([1, 0, 0, false]);
  expect([server.process.answerBudget.heldBytes, (await server.counts()).inFlight]).toEqual([0, 0]);
});
