import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { byLength } from "../support/length.js";
import { parsed, problemsReading, reasonOf } from "../support/schemas.js";

const json = (schema, dependencies) => parsed("JSON", schema, dependencies);
const closed = (properties, required = []) => ({ type: "object", properties, required, additionalProperties: false });
const [text, whole] = [{ type: "string" }, { type: "integer" }];

test("a value is kept as it was written, and a problem names its place", async () => {
  const { roundTrip, encode } = await json(closed({ id: whole, tags: { type: "array", items: text } }, ["id"]));
  expect(roundTrip('{"id":9223372036854775807}')).toBe('{"id":9223372036854775807}');
  expect(reasonOf(() => encode({ id: 1, tags: ["a", 2] }))).toMatch(/tags.*1.*string/);
  expect(reasonOf(() => encode({ tags: [] }))).toMatch(/id/);
  expect(reasonOf(() => encode({ id: 1, other: 1 }))).toMatch(/other/);
});

test.each([
  ["http://json-schema.org/draft-04/schema#", { maximum: 5, exclusiveMaximum: true }, "4", "5"],
  ["http://json-schema.org/draft-07/schema#", { items: [whole] }, '[1,"a"]', '["a"]'],
  ["https://json-schema.org/draft/2019-09/schema", { dependentRequired: { a: ["b"] } }, '{"b":1}', '{"a":1}'],
  ["https://json-schema.org/draft/2020-12/schema", { prefixItems: [whole] }, '[1,"a"]', '["a"]'],
])("%s is followed", async ($schema, keywords, good, bad) => {
  const { encode } = await json({ $schema, ...keywords });
  expect([good, bad].map((one) => reasonOf(() => encode(one)))).toEqual([undefined, expect.any(String)]);
});

test("a $ref leads only to the schema's own references, and nothing is fetched", async () => {
  const fetching = vi.spyOn(globalThis, "fetch").mockRejectedValue(new Error("fetched"));
  onTestFinished(() => fetching.mockRestore());
  const remote = "https://schemas.invalid/money.json";
  await expect(json({ $ref: remote })).rejects.toThrow(/Nothing is fetched/);
  await expect(json({ $ref: "file:///no/such/file.json" })).rejects.toThrow(/Nothing is fetched/);
  const { encode } = await json({ $ref: remote }, { [remote]: whole });
  expect([reasonOf(() => encode("1")), reasonOf(() => encode("1.5"))]).toEqual([undefined, expect.any(String)]);
  expect(fetching).not.toHaveBeenCalled();
});

// Each of these would run for years if it had no bound.
test("a slow pattern, a schema that doubles at each level, and one that refers only to itself, are bounded", async () => {
  const slow = await json({ type: "string", pattern: "^(a+)+$" });
  expect(reasonOf(() => slow.encode(`"${"a".repeat(80)}!"`))).toMatch(/pattern/);
  await expect(json({ pattern: "(?=a)b" })).rejects.toThrow(/pattern/);

  const $defs = { d0: text };
  for (let level = 1; level <= 60; level++)
    $defs[`d${level}`] = { anyOf: Array(2).fill({ $ref: `#/$defs/d${level - 1}` }) };
  const doubling = await json({ $defs, $ref: "#/$defs/d60" });
  expect(reasonOf(() => doubling.encode("1"))).toMatch(/that its size allows|deep/);

  const refusal = await json({ allOf: [{ $ref: "#" }] }).then(({ encode }) => reasonOf(() => encode("1")), String);
  expect(refusal).toMatch(/deep|that its size allows|itself/);
});

test("deep values, long lists that must be unique, and huge schemas are refused", async () => {
  const { encode } = await json({ uniqueItems: true });
  expect(reasonOf(() => encode("[".repeat(5000) + "]".repeat(5000)))).toMatch(/deep|nested/);
  const many = JSON.stringify(Array.from({ length: 50_000 }, (_, at) => [at]));
  expect(reasonOf(() => encode(many.replace("[0]", "[49999]")))).toBeDefined();
  await expect(json({ anyOf: Array.from({ length: 2001 }, () => ({})) })).rejects.toThrow(/2000 subschemas/);
});

test.each([
  [closed({ a: text, b: text }), closed({ a: text }), undefined],
  [closed({ a: { type: "number" } }), closed({ a: whole }), undefined],
  [closed({ a: { type: ["string", "null"] } }), closed({ a: text }), undefined],
  [{ properties: { a: text } }, { properties: { a: text, b: text } }, undefined],
  [{ properties: { a: text, b: text } }, { properties: { a: text } }, /"b".*additionalProperties/],
  [closed({ a: text }), closed({ a: text, b: text }), /"b"/],
  [closed({ a: text }, ["a"]), closed({ a: text }), /"a", the reader requires it/],
  [closed({ a: { items: { maxLength: 3 } } }), closed({ a: { items: { maxLength: 4 } } }), /"a\[\]".*maxLength/],
  [closed({ a: { enum: [1] } }), closed({ a: { enum: [1, 2] } }), /"a".*"2"/],
])("%j reading %j", async (reader, writer, problem) => {
  expect(await problemsReading("JSON", reader, writer)).toEqual(problem ? [expect.stringMatching(problem)] : []);
});

test("a reader that is called compatible accepts every value that the writer does", async () => {
  const small = fc.integer({ min: 0, max: 2 });
  const scalar = fc.constantFrom(null, true, 0, 1, 1.5, 2, "", "a", "abc");
  const { schema } = fc.letrec((tie) => ({
    schema: fc.oneof(
      { maxDepth: 2 },
      fc.record(
        {
          type: fc.constantFrom("string", "integer", "number", ["string", "null"]),
          maxLength: small,
          minimum: small,
          exclusiveMaximum: small,
        },
        { requiredKeys: ["type"] },
      ),
      fc.record({ enum: fc.uniqueArray(scalar, { minLength: 1, maxLength: 3 }) }),
      fc.record({ type: fc.constant("array"), items: tie("schema"), maxItems: small }, { requiredKeys: ["type"] }),
      fc.record(
        {
          type: fc.constant("object"),
          properties: fc.record({ a: tie("schema") }),
          required: fc.constant(["a"]),
          additionalProperties: fc.boolean(),
        },
        { requiredKeys: ["type"] },
      ),
      fc.record({ anyOf: fc.tuple(tie("schema"), tie("schema")) }),
    ),
  }));
  const values = fc.sample(
    fc.oneof(scalar, fc.array(scalar, { maxLength: 3 }), fc.record({ a: scalar, b: scalar }, { requiredKeys: [] })),
    150,
  );
  const accepts = ({ encode }) => values.map((value) => !reasonOf(() => encode(JSON.stringify(value))));
  const schemas = await Promise.all(fc.sample(schema, byLength({ short: 60, long: 600 })).map((one) => json(one)));
  const accepted = schemas.map(accepts);
  let compatible = 0;
  for (const [readerAt, reader] of schemas.entries()) {
    for (const [writerAt, writer] of schemas.entries()) {
      if (readerAt === writerAt || reader.own.problemsReading(writer.own).length > 0) continue;
      compatible++;
      const lost = values.filter((_, at) => accepted[writerAt][at] && !accepted[readerAt][at]);
      expect(lost, `${reader.own.canonical} reading ${writer.own.canonical}`).toEqual([]);
    }
  }
  expect(compatible).toBeGreaterThan(50);
});

test.each([
  [0.01, ["131189.89", "1234567.11", "0", "-5", "1e21"], ["0.001", "1234567.115", "1e-7"]],
  [2.5, ["7.5", "10"], ["7.6"]],
  [300, ["900"], ["100", "301"]],
])("a multiple of %d is told by its decimal digits", async (multipleOf, good, bad) => {
  const { encode } = await json({ multipleOf });
  expect([...good, ...bad].map((one) => reasonOf(() => encode(one)))).toEqual([
    ...good.map(() => undefined),
    ...bad.map(() => `it must be a multiple of ${multipleOf}.`),
  ]);
});
