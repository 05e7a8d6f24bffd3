import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readCsvRecords } from "../../src/cli/files/csv-records.ts";
import { collect } from "../support/client.js";
import { scratchFolder } from "../support/folders.js";
import { field, parsed, record } from "../support/schemas.js";

async function read(content, flags = {}, shape = undefined) {
  const path = join(scratchFolder(), "rows.csv");
  writeFileSync(path, content);
  return (await collect(readCsvRecords(path, flags, shape))).flat();
}

test.each([
  ["clean", 'id,name\n007,"Zoë, ""Z"""\n8,"a\nb"\n'],
  ["a byte order mark and CRLF", '\ufeffid,name\r\n007,"Zoë, ""Z"""\r\n8,"a\nb"'],
  ["semicolons", 'id;name\n007;"Zoë, ""Z"""\n8;"a\nb"\n'],
  ["tabs", 'id\tname\n007\t"Zoë, ""Z"""\n8\t"a\nb"\n'],
  ["a line that names the separator", 'sep=;\nid;name\n007;"Zoë, ""Z"""\n8;"a\nb"\n'],
  ["a space after each separator", 'id, name\n007, "Zoë, ""Z"""\n8, "a\nb"\n'],
  ["empty rows", '\nid,name\n,\n007,"Zoë, ""Z"""\n\n8,"a\nb"\n,\n'],
  ["a title that a spreadsheet has filled out", 'Staff,\nid,name\n007,"Zoë, ""Z"""\n8,"a\nb"\n'],
  ["a title and an empty row", 'Staff\n\nid,name\n007,"Zoë, ""Z"""\n8,"a\nb"\n'],
  ["an empty column, and spaces around names", 'id , name,\n007,"Zoë, ""Z""",\n8,"a\nb",\n'],
])("%s", async (_, content) => {
  expect((await read(content)).map(({ value }) => JSON.parse(value))).toEqual([
    { id: "007", name: 'Zoë, "Z"' },
    { id: "8", name: "a\nb" },
  ]);
});

test.each([
  ["a,b;c\n1,2;3\n", /could be .* Give --separator/],
  ["Staff\nid,name\n1,a\n", /Line 1: it could be a title.*--header-line 2/],
  ["Orders, January\nid,name\n1,a\n2,b\n", /Line 2: it could be the header, under a title/],
  ["Orders\nid\n1\n2\n", /Line 2: it could be the header/],
  ["1,a\n2,b\n", /does not look like the columns' names/],
  ["id,id\n1,2\n", /two columns are named "id"/],
  ["id,name\n1,a\n2,b,c\n3,d\n", /Line 3: cell 3 is in no column/],
  ["id,name\n1,a\n2\n3,d\n", /Line 3: it has 1 of the 2 cells/],
  ['id,name\n1,a\n2,"b\n', /Line 3: a quote is never closed/],
  ["id,name\n1,a\nid,name\n", /Line 3: it is the header again/],
  [Buffer.from("id,name\n1,Zoë\n", "latin1"), /not UTF-8/],
  [Buffer.from("\ufeffid,name\n1,a\n", "utf16le"), /not UTF-8/],
  ["", /no header/],
])("%j is refused with its cause", (content, message) => expect(read(content)).rejects.toThrow(message));

test("columns can give a record its key and its time, which must not be ambiguous", async () => {
  const flags = { keyColumn: "id", timestampColumn: "at" };
  const [{ key, timestamp }] = await read("id,at\nk,2026-01-31T10:00:00+01:00\n", flags);
  expect([key.toString(), timestamp]).toEqual(["k", Date.UTC(2026, 0, 31, 9)]);
  for (const time of ["01/02/2026", "1769850000", ""])
    await expect(read(`id,at\nk,${time}\n`, flags)).rejects.toThrow(/Line 2: .*2026-01-31/);
});

test("a schema gives cells their types, under names in any case, and refuses what could be misread", async () => {
  const [day, at] = [
    { type: "int", logicalType: "date" },
    { type: "long", logicalType: "timestamp-micros" },
  ];
  const { codec, roundTrip } = await parsed(
    "AVRO",
    record("R", field("count", "int"), field("day", day), field("at", at)),
  );
  const typed = (row) => read(`Count;DAY;at\n${row}\n`, { keyColumn: "day" }, codec.shape());
  const [{ key, value }] = await typed(" 12.0;1970-01-03;1769850000000");
  expect([`${key}`, roundTrip(`${value}`)]).toEqual(["1970-01-03", '{"count":12,"day":2,"at":1769850000000000}']);
  const refusals = {
    "12.000;;": /Line 2, column "count": "12.000" could be thousands/,
    "1,5;;": /"1,5" is not a plain number/,
    "1;46053;": /"46053" is not a date/,
    "1;;1769850000": /"1769850000" is not a time/,
  };
  for (const [row, message] of Object.entries(refusals)) await expect(typed(row)).rejects.toThrow(message);
});

test("spaces in a cell are kept, unless the header shows that one follows each separator", async () => {
  expect(`${(await read("a,b\n x, y\n"))[0].value}`).toBe('{"a":" x","b":" y"}');
});
