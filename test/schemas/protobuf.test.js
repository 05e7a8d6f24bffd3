import { expect, test } from "vitest";
import { parsed, problemsReading, proto, reasonOf } from "../support/schemas.js";

const protobuf = (body, dependencies) => parsed("PROTOBUF", proto(body), dependencies);
const ORDER = `package shop; import "google/protobuf/timestamp.proto"; import "money.proto";
  message Order {
    enum State { OPEN = 0; PAID = 1; }
    message Line { string sku = 1; }
    uint64 order_id = 1;
    map<string, Line> lines = 2;
    repeated sint32 counts = 3;
    optional State state = 4;
    oneof payer { string email = 5; bytes token = 6; }
    google.protobuf.Timestamp at = 7;
    cash.Money total = 8;
    reserved 9;
  }`;
const MONEY = { "money.proto": proto("package cash; message Money { int64 cents = 1; }") };

test("a message is read back with all of its digits", async () => {
  const json = (id) =>
    `{"order_id":${id},"lines":{"a":{"sku":"x"}},"counts":[-1,2],"state":"PAID","token":"AQ==","at":"2026-01-31T09:00:00Z","total":{"cents":"-5"}}`;
  const { roundTrip } = await protobuf(ORDER, MONEY);
  expect(roundTrip(json("18446744073709551615"))).toBe(json('"18446744073709551615"'));
});

test("a schema is the same as text, as a descriptor, and as the text of that", async () => {
  const { own } = await protobuf(ORDER, MONEY);
  const fromDescriptor = (await parsed("PROTOBUF", own.forms.serialized, MONEY)).own;
  const fromItsText = (await parsed("PROTOBUF", fromDescriptor.forms.text, MONEY)).own;
  expect([fromDescriptor.canonical, fromItsText.canonical]).toEqual([own.canonical, own.canonical]);
});

test.each(["\n", "\r\n", "\r"])("a comment ends at %j", async (ending) => {
  expect((await protobuf(`// note${ending}message M { int32 n = 1; }`)).roundTrip({ n: 1 })).toBe('{"n":1}');
});

test("a record says which message it is", async () => {
  const { own } = await protobuf("message A { int32 a = 1; } message B { message C { string c = 1; } }");
  expect(own.select().prefix).toEqual(Buffer.of(0));
  const { codec, prefix } = own.select("B.C");
  expect(prefix).toEqual(Buffer.of(4, 2, 0));
  const opened = own.open(Buffer.concat([prefix, codec.fromJson(Buffer.from('{"c":"x"}'))]));
  expect(opened.codec.toJson(opened.payload)).toBe('{"c":"x"}');
  expect(reasonOf(() => own.select("D"))).toContain('"D"');
  expect(reasonOf(() => own.open(Buffer.of(2, 10)))).toBeDefined();
});

test("a payload of the wrong wire type, or that is cut short or too deep, is refused", async () => {
  const { codec, encode } = await protobuf("message M { int32 n = 1; M next = 2; }");
  expect(reasonOf(() => codec.check(Buffer.of(0x0d, 1, 0, 0, 0)))).toMatch(/"n"/);
  expect(reasonOf(() => codec.check(Buffer.of(0x12, 0xff, 0xff, 0xff, 0xff, 7)))).toBeDefined();
  let deep = Buffer.alloc(0);
  for (let level = 0; level < 150; level++)
    deep = Buffer.concat([Buffer.of(0x12, (deep.length & 127) | 128, deep.length >> 7), deep]);
  expect(reasonOf(() => codec.check(deep))).toMatch(/nested more than 100 deep/);
  expect(reasonOf(() => encode({ other: 1 }))).toMatch(/other/);
});

test.each([
  ['import "/no/such/file.proto"; message M {}', /file\.proto/],
  ["message M { Missing a = 1; }", /Missing/],
  ["message M { int32 a = 1; int32 b = 1; }", /1/],
  ["message M {", /./],
  ["message M { ".repeat(3000) + "}".repeat(3000), /dep|deep/],
])("a schema that is wrong is refused: %#", (body, message) => expect(protobuf(body)).rejects.toThrow(message));

test.each([
  ["int64 renamed = 1; string added = 2;", undefined],
  ["", undefined],
  ["string a = 1;", /"M.a", the type "string" cannot read "int32"/],
  ["repeated int32 a = 1;", /"M.a"/],
  ["oneof o { int32 a = 1; int32 b = 3; }", /"M.o"/],
])("{ %s } reading { int32 a = 1; int32 b = 3; }", async (fields, problem) => {
  const [reader, writer] = [fields, "int32 a = 1; int32 b = 3;"].map((own) => proto(`message M { ${own} }`));
  expect(await problemsReading("PROTOBUF", reader, writer)).toEqual(problem ? [expect.stringMatching(problem)] : []);
});

test("messages that would take long to parse are refused, however their fields are grouped", async () => {
  const many = (count, textOf) => Array.from({ length: count }, (_, at) => textOf(at + 1)).join("");
  const fields = (count) => many(count, (at) => `int32 f${at} = ${at};`);
  const huge = [
    `message M { ${fields(2001)} }`,
    `message M { ${many(2001, (at) => `oneof o${at} { int32 f${at} = ${at}; }`)} }`,
    many(5, (at) => `message M${at} { ${fields(1000)} }`),
  ];
  for (const body of huge) await expect(protobuf(body)).rejects.toThrow(/may have 2000 fields/);
  const large = `enum E { Z = 0; ${many(3000, (at) => `V${at} = ${at};`)} } message M { ${fields(500)} }`;
  expect((await protobuf(large)).encode({ f1: 1 })).toEqual(Buffer.of(8, 1));
});
