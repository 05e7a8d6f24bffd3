// The rules of "Updating A Message Type" in Protobuf's language guide, and that no message may be removed.
import { type DescField, type DescFile, type DescMessage } from "@bufbuild/protobuf";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { quote } from "../../base/text.ts";
import { Comparison, problem, type Problem, within } from "../comparison.ts";
import { TYPE } from "./descriptors.ts";

/** The types in each of these have the same form on the wire. */
const INTERCHANGEABLE: number[][] = [
  [TYPE.INT32, TYPE.UINT32, TYPE.INT64, TYPE.UINT64, TYPE.BOOL, TYPE.ENUM],
  [TYPE.SINT32, TYPE.SINT64],
  [TYPE.FIXED32, TYPE.SFIXED32],
  [TYPE.FIXED64, TYPE.SFIXED64],
  [TYPE.STRING, TYPE.BYTES],
];

/** With those nested in them, and without maps' entries. */
export function messagesIn(messages: readonly DescMessage[]): DescMessage[] {
  return messages.flatMap((message) => [message, ...messagesIn(message.nestedMessages)]);
}

export class ProtobufComparison extends Comparison<DescMessage> {
  private ownFiles: DescFile[] = [];

  compareFiles(reader: DescFile, writer: DescFile): Problem[] {
    this.ownFiles = [reader, writer];
    const [own, other] = [reader.proto.package, writer.proto.package];
    if (own !== other) return problem(`the package ${quote(own)} is not the writer's, ${quote(other)}`);
    const readable = new Map(messagesIn(reader.messages).map((message) => [message.typeName, message]));
    return messagesIn(writer.messages).flatMap((written) => {
      const match = readable.get(written.typeName);
      return within(written.typeName, match ? this.compare(match, written) : problem("the reader lacks the message"));
    });
  }

  protected problemsOf(reader: DescMessage, writer: DescMessage): Problem[] {
    this.budget.spend(reader.fields.length + writer.fields.length);
    const byNumber = ({ fields }: DescMessage) => new Map(fields.map((field) => [field.number, field]));
    const [readable, written] = [byNumber(reader), byNumber(writer)];
    const removed = writer.fields
      .filter((field) => !readable.has(field.number) && (field.oneof !== undefined || isRequired(field)))
      .flatMap(({ name, oneof }) =>
        problem(`the reader lacks the field, which is ${oneof ? "in a oneof" : "required"}`, name),
      );
    const joined = reader.oneofs.flatMap(({ name, fields }) => {
      const sources = new Set(fields.flatMap(({ number }) => written.get(number) ?? []).map((one) => one.oneof ?? one));
      return sources.size > 1 ? problem("the oneof has fields that the writer may set together", name) : [];
    });
    const changed = reader.fields.flatMap((field) =>
      within(field.name, this.compareField(field, written.get(field.number))),
    );
    return [...changed, ...removed, ...joined];
  }

  private compareField(reader: DescField, writer: DescField | undefined): Problem[] {
    if (isRequired(reader) && !(writer && isRequired(writer)))
      return problem("the reader requires the field, and the writer may leave it out");
    if (!writer) return [];
    const [own, other] = [typesOf(reader), typesOf(writer)];
    const areAlike = (type: number, index: number): boolean =>
      type === other[index] || INTERCHANGEABLE.some((all) => all.includes(type) && all.includes(other[index] ?? 0));
    // Repeated numbers are packed into one value, which is not how a single one is written.
    const isPackable = reader.message === undefined && ![TYPE.STRING, TYPE.BYTES].includes(reader.proto.type);
    const isRepeatable = !isPackable || (reader.fieldKind === "list") === (writer.fieldKind === "list");
    const isSameMessage = reader.message?.typeName === writer.message?.typeName;
    if (own.length !== other.length || !own.every(areAlike) || !isRepeatable || !isSameMessage)
      return problem(`the type ${quote(describeType(reader))} cannot read ${quote(describeType(writer))}`);
    if (!reader.message || !writer.message) return [];
    // The messages that both schemas define themselves are each compared already.
    const areOwn = [reader.message, writer.message].every(({ file }) => this.ownFiles.includes(file));
    return areOwn ? [] : this.compare(reader.message, writer.message);
  }
}

function isRequired({ presence }: DescField): boolean {
  return presence === FeatureSet_FieldPresence.LEGACY_REQUIRED;
}

/** A map has two, its keys' and its values'. */
function typesOf(field: DescField): number[] {
  if (field.fieldKind !== "map") return [field.proto.type];
  return [field.mapKey, field.scalar ?? (field.enum ? TYPE.ENUM : TYPE.MESSAGE)];
}

function describeType(field: DescField): string {
  const names = typesOf(field).map((type) => (TYPE[type] ?? "").toLowerCase());
  const name = field.message?.typeName ?? field.enum?.typeName ?? names.at(-1);
  return field.fieldKind === "map"
    ? `map<${names[0]}, ${name}>`
    : `${field.fieldKind === "list" ? "repeated " : ""}${name}`;
}
