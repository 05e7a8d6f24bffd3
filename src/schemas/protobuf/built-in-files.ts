// The files that a schema may import without a reference, since Confluent's clients never register them.
import type { DescFile } from "@bufbuild/protobuf";
import * as wkt from "@bufbuild/protobuf/wkt";

/** Numbers the fields from 1, in order. */
const fields = (...all: string[]): string => all.map((field, index) => `${field} = ${index + 1};`).join(" ");
const each = (type: string, names: string): string[] => names.split(" ").map((name) => `${type} ${name}`);
const message = (name: string, ...all: string[]): string => `message ${name} { ${fields(...all)} }`;
const enumeration = (name: string, symbols: string): string =>
  `enum ${name} { ${symbols
    .split(" ")
    .map((symbol, index) => `${symbol} = ${index};`)
    .join(" ")} }`;
const importing = (name: string): string => `import "google/protobuf/${name}.proto";`;

const GOOGLE_TYPES = {
  calendar_period: enumeration(
    "CalendarPeriod",
    "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
  ),
  color:
    importing("wrappers") + message("Color", ...each("float", "red green blue"), "google.protobuf.FloatValue alpha"),
  date: message("Date", ...each("int32", "year month day")),
  datetime: `${importing("duration")}
    message DateTime {
      ${fields(...each("int32", "year month day hours minutes seconds nanos"))}
      oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
    }
    ${message("TimeZone", ...each("string", "id version"))}`,
  dayofweek: enumeration(
    "DayOfWeek",
    "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
  ),
  decimal: message("Decimal", "string value"),
  expr: message("Expr", ...each("string", "expression title description location")),
  fraction: message("Fraction", ...each("int64", "numerator denominator")),
  interval: importing("timestamp") + message("Interval", ...each("google.protobuf.Timestamp", "start_time end_time")),
  latlng: message("LatLng", ...each("double", "latitude longitude")),
  localized_text: message("LocalizedText", ...each("string", "text language_code")),
  money: message("Money", "string currency_code", "int64 units", "int32 nanos"),
  month: enumeration(
    "Month",
    "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
  ),
  phone_number: `message PhoneNumber {
    ${message("ShortCode", ...each("string", "region_code number"))}
    oneof kind { ${fields("string e164_number", "ShortCode short_code")} }
    string extension = 3;
  }`,
  postal_address: message(
    "PostalAddress",
    "int32 revision",
    ...each("string", "region_code language_code postal_code sorting_code administrative_area locality sublocality"),
    ...each("repeated string", "address_lines recipients"),
    "string organization",
  ),
  quaternion: message("Quaternion", ...each("double", "x y z w")),
  timeofday: message("TimeOfDay", ...each("int32", "hours minutes seconds nanos")),
};

const metaOption = (owner: string, prefix: string): string =>
  `extend google.protobuf.${owner}Options { Meta ${prefix}_meta = 1088; }`;
const CONFLUENT_DECIMAL = `package confluent.type; ${message("Decimal", "bytes value", "uint32 precision", "int32 scale")}`;

/** By name. Each is in proto3. */
export const BUILT_IN_TEXTS = new Map([
  ...Object.entries(GOOGLE_TYPES).map(([name, text]): [string, string] => [
    `google/type/${name}.proto`,
    `package google.type; ${text}`,
  ]),
  ["confluent/type/decimal.proto", CONFLUENT_DECIMAL],
  ["confluent/types/decimal.proto", CONFLUENT_DECIMAL],
  ["confluent/type/variant.proto", `package confluent.type; ${message("Variant", ...each("bytes", "metadata value"))}`],
  [
    "confluent/meta.proto",
    `package confluent; ${importing("descriptor")}
    ${message("Meta", "string doc", "map<string, string> params", "repeated string tags", "repeated Rule rules")}
    ${message("Rule", ...each("string", "name doc expr sql"))}
    ${metaOption("File", "file")} ${metaOption("Message", "message")} ${metaOption("Field", "field")}
    ${metaOption("Enum", "enum")} ${metaOption("EnumValue", "enum_value")}`,
  ],
]);

/** Those under google/protobuf/, by name. */
export const WELL_KNOWN_FILES = new Map(
  Object.entries(wkt).flatMap(([name, file]) =>
    name.startsWith("file_") ? [[(file as DescFile).proto.name, (file as DescFile).proto] as const] : [],
  ),
);
