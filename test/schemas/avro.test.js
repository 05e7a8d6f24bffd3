import fc from "fast-check";
import { expect, test } from "vitest";
import { avroVersions } from "../support/avro-generator.js";
import { byLength } from "../support/length.js";
import { field, parsed, problemsReading, reasonOf, record } from "../support/schemas.js";

const avro = (schema, dependencies) => parsed("AVRO", JSON.stringify(schema), dependencies);
const numRuns = byLength({ short: 100, long: 5000 });
const money = { type: "bytes", logicalType: "decimal", precision: 30, scale: 2 };

test.each([
  ["long", "-64", "7f"],
  ["long", "9223372036854775807", "feffffffffffffffff01"],
  ["string", '"é"', "04c3a9"],
  [["null", "string"], '"a"', "020261"],
  [["int", "string"], '{"string":"a"}', "020261"],
  [{ type: "array", items: "long" }, "[3,27]", "04063600"],
  [money, '"-1.29"', "04ff7f"],
  [money, '"1234567890123456789012345678.90"', "1a018ee90ff6c373e0ee4e3f0ad2"],
  ["float", "0.1", "cdcccc3d"],
  ["double", '"NaN"', "000000000000f87f"],
])("as %j, %s is %s", async (schema, json, hex) => {
  const { encode, codec } = await avro(schema);
  expect([encode(json).toString("hex"), codec.toJson(Buffer.from(hex, "hex"))]).toEqual([hex, json]);
});

test("any value is read back as it was written", () =>
  fc.assert(
    fc.asyncProperty(avroVersions(1, 5), async ([{ schema, values }]) => {
      expect(values.map((await avro(schema)).roundTrip)).toEqual(values);
    }),
    { numRuns },
  ));

test("a damaged payload is refused with a reason, or else is read as JSON", () =>
  fc.assert(
    fc.asyncProperty(
      avroVersions(1, 1),
      fc.nat(),
      fc.uint8Array({ maxLength: 12 }),
      async ([{ schema, values }], at, noise) => {
        const { encode, codec } = await avro(schema);
        const whole = encode(values[0]);
        const damaged = Buffer.concat([
          whole.subarray(0, at % whole.length),
          noise,
          whole.subarray((at % whole.length) + 1),
        ]);
        if (!reasonOf(() => codec.check(damaged))) reasonOf(() => JSON.parse(codec.toJson(damaged)));
        expect(reasonOf(() => codec.check(whole.subarray(0, -1)))).toBeDefined();
      },
    ),
    { numRuns },
  ));

test("JSON may leave out defaults, and give dates, times and decimals as people write them", async () => {
  const { roundTrip } = await avro(
    record(
      "R",
      field("day", { type: "int", logicalType: "date" }),
      field("at", { type: "long", logicalType: "timestamp-micros" }),
      field("price", money),
      field("count", "int", { default: 3 }),
      field("note", ["string", "null"]),
    ),
  );
  expect(roundTrip('{"day":"1970-01-03","at":"1970-01-01T01:00:01.000002+01:00","price":12345678901234567890.1}')).toBe(
    '{"day":2,"at":1000002,"price":"12345678901234567890.10","count":3,"note":null}',
  );
});

test.each([
  ['{"lines":[{"n":1},{"n":2147483648}]}', 'at "lines[1].n", it must be a whole number of 32 bits.'],
  ['{"lines":[{"n":1.5}]}', 'at "lines[0].n", it must be a whole number'],
  ['{"lines":[{}]}', 'the field "n" is missing'],
  ['{"lines":[],"extra":1}', '"extra" is no field of "R"'],
  ['{"lines":[],"price":"0.001"}', "at most 2 decimal places"],
  [`{"lines":[],"price":"${"9".repeat(29)}"}`, "30"],
])("%s is refused", async (json, reason) => {
  const lines = { type: "array", items: record("Line", field("n", "int")) };
  const { encode } = await avro(record("R", field("lines", lines), field("price", ["null", money])));
  expect(reasonOf(() => encode(json))).toContain(reason);
});

test("a few bytes cannot stand for millions of values, or for deep nesting", async () => {
  const nulls = await avro({ type: "array", items: "null" });
  expect(reasonOf(() => nulls.codec.check(Buffer.from("80b4891300", "hex")))).toMatch(/that its size allows/);
  const chain = await avro(record("Link", field("next", ["null", "Link"])));
  expect(reasonOf(() => chain.codec.check(Buffer.alloc(100_000, 2)))).toMatch(/nested more than 100 deep/);
  const text = await avro("string");
  expect(reasonOf(() => text.codec.check(Buffer.from("feffffff0f", "hex")))).toBeDefined();
});

test("a default, or types that double at each level, cannot make a value huge", async () => {
  let type = record("T0");
  for (let level = 1; level < 40; level++) type = record(`T${level}`, field("a", type), field("b", `T${level - 1}`));
  const { codec } = await avro(type);
  expect(reasonOf(() => codec.check(Buffer.alloc(0)))).toMatch(/that its size allows/);
  expect(reasonOf(() => codec.shape())).toMatch(/more than 1000 columns/);
});

test.each([
  [record("R", field("a", "Missing")), /Missing/],
  [record("R", field("a", "int"), field("a", "int")), /"a"/],
  [record("R", field("a", "int", { default: "x" })), /default/],
  [["int", "int"], /union/],
  [record("not a name"), /name/],
  [Array.from({ length: 200 }).reduce((items) => ({ type: "array", items }), "int"), /deep/],
])("a schema that is wrong is refused: %#", (schema, message) => expect(avro(schema)).rejects.toThrow(message));

test("a schema may use the types of those that it refers to", async () => {
  const { roundTrip } = await avro(record("R", field("to", "geo.Place")), {
    place: record("geo.Place", field("x", "int")),
  });
  expect(roundTrip({ to: { x: 1 } })).toBe('{"to":{"x":1}}');
});

test("an incompatibility names its field", async () => {
  const order = (...fields) => record("Order", field("lines", { type: "array", items: record("Line", ...fields) }));
  expect(
    await problemsReading("AVRO", order(field("n", "int"), field("sku", "string")), order(field("n", "long"))),
  ).toEqual([
    'at "lines[].n", the type "int" cannot read "long"',
    'at "lines[].sku", the field has no default, and the writer lacks it',
  ]);
});
