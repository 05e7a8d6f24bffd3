import { MAX_JSON_LENGTH, OverBudget } from "../bounds.ts";
import { decimalText } from "./decimals.ts";
import { type AvroType, type AvroValue, branchOf, nameOf } from "./types.ts";

/** A long has all its digits, a decimal is a string, and bytes are base64. A union names its branch unless it is simple. */
export function avroToJson(rootType: AvroType, rootValue: AvroValue): string {
  let json = "";
  // Each of these returns all the text so far.
  const add = (text: string): string => {
    if ((json += text).length > MAX_JSON_LENGTH)
      throw new OverBudget(`as JSON it has over ${MAX_JSON_LENGTH} characters.`);
    return json;
  };
  const addAll = <One>(open: string, all: Iterable<One>, addOne: (one: One, index: number) => void): string => {
    let index = 0;
    add(open);
    for (const one of all) {
      if (index > 0) add(",");
      addOne(one, index++);
    }
    return add(open === "[" ? "]" : "}");
  };
  const addField = (name: string, type: AvroType, value: AvroValue): void => {
    add(`${JSON.stringify(name)}:`);
    addValue(type, value);
  };

  function addValue(type: AvroType, value: AvroValue): string {
    switch (type.kind) {
      case "int":
      case "long":
        return add(`${value as number}`);
      case "float":
      case "double":
        return add(floatJson(value as number, type.kind === "float"));
      case "bytes":
      case "fixed":
        return add(
          `"${type.decimal ? decimalText(value as Buffer, type.decimal) : (value as Buffer).toString("base64")}"`,
        );
      case "union": {
        const [index, inner] = branchOf(type, value);
        const branch = type.branches[index] as AvroType;
        if (type.isSimple || inner === null) return addValue(branch, inner);
        return addAll("{", [inner], () => addField(nameOf(branch), branch, inner));
      }
      case "array":
        return addAll("[", value as AvroValue[], (element) => addValue(type.element, element));
      case "map":
        return addAll("{", value as Map<string, AvroValue>, ([key, element]) => addField(key, type.element, element));
      case "record":
        return addAll("{", type.fields, (field, index) =>
          addField(field.name, field.type, (value as AvroValue[])[index] as AvroValue),
        );
      default:
        return add(JSON.stringify(value));
    }
  }

  return addValue(rootType, rootValue);
}

/** A float gets the fewest digits that read back as it, so 0.1 is not shown as 0.10000000149011612. */
function floatJson(value: number, isSingle: boolean): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  if (Object.is(value, -0)) return "-0";
  const shorter = isSingle ? [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits))) : [];
  return `${shorter.find((one) => Math.fround(one) === value) ?? value}`;
}
