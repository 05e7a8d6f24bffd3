// The rules of "Schema Resolution" in Avro's specification.
import { quote } from "../../base/text.ts";
import { Comparison, problem, type Problem, within } from "../comparison.ts";
import { type AvroType, type Named, nameOf, type RecordType, withoutNamespace } from "./types.ts";

/** What else each type can read. */
const PROMOTED_FROM: Partial<Record<AvroType["kind"], AvroType["kind"][]>> = {
  long: ["int"],
  float: ["int", "long"],
  double: ["int", "long", "float"],
  bytes: ["string"],
  string: ["bytes"],
};

export class AvroComparison extends Comparison<AvroType> {
  protected problemsOf(reader: AvroType, writer: AvroType): Problem[] {
    if (writer.kind === "union") return writer.branches.flatMap((branch) => this.compare(reader, branch));
    if (reader.kind === "union") {
      if (reader.branches.some((branch) => this.compare(branch, writer).length === 0)) return [];
      const alike = reader.branches.find((branch) => nameOf(branch) === nameOf(writer));
      return alike ? this.compare(alike, writer) : problem(`the union has no branch for ${quote(nameOf(writer))}`);
    }
    if (PROMOTED_FROM[reader.kind]?.includes(writer.kind)) return [];
    if (reader.kind !== writer.kind || ("name" in reader && !hasNameOf(reader, writer as Named)))
      return problem(`the type ${quote(nameOf(reader))} cannot read ${quote(nameOf(writer))}`);

    switch (reader.kind) {
      case "array":
      case "map":
        return within("[]", this.compare(reader.element, (writer as typeof reader).element));
      case "record":
        return this.compareFields(reader, writer as RecordType);
      case "enum": {
        const { bySerial } = writer as typeof reader;
        this.budget.spend(bySerial.length / 16);
        const missing = reader.hasDefault ? undefined : bySerial.find((symbol) => !reader.symbols.has(symbol));
        return missing === undefined ? [] : problem(`the enum lacks the symbol ${quote(missing)}, and has no default`);
      }
      case "fixed": {
        const { size } = writer as typeof reader;
        return size === reader.size ? [] : problem(`a size of ${reader.size} cannot read one of ${size}`);
      }
      default:
        return [];
    }
  }

  private compareFields(reader: RecordType, writer: RecordType): Problem[] {
    this.budget.spend(reader.fields.length + writer.fields.length);
    const written = new Map(writer.fields.map(({ name, type }) => [name, type]));
    return reader.fields.flatMap(({ name, aliases, type, fallback }) => {
      const [match, ...others] = [...new Set([name, ...aliases])].flatMap((one) => written.get(one) ?? []);
      if (others.length > 0) return problem("the field's name and aliases match several of the writer's", name);
      if (match) return within(name, this.compare(type, match));
      return fallback === undefined ? problem("the field has no default, and the writer lacks it", name) : [];
    });
  }
}

function hasNameOf(reader: Named, writer: Named): boolean {
  return withoutNamespace(reader.name) === withoutNamespace(writer.name) || reader.aliases.includes(writer.name);
}
