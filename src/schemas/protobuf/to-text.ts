// Writes a descriptor as a .proto file, for a schema that was registered in base64. Custom options are left out.
import { type DescMessage, isFieldSet, type JsonObject, type Message, toJson } from "@bufbuild/protobuf";
import * as wkt from "@bufbuild/protobuf/wkt";
import { groupBy } from "../../base/collections.ts";
import { defaultJsonName, LABEL, TYPE } from "./descriptors.ts";

const FIELD = wkt.FieldDescriptorProtoSchema.field;

type Scope = Pick<wkt.DescriptorProto, "nestedType" | "enumType" | "extension">;

export function textOf(file: wkt.FileDescriptorProto): string {
  const syntax = file.syntax || "proto2";
  const edition = wkt.Edition[file.edition].replace("EDITION_", "");
  const lines = [
    syntax === "editions" ? `edition = "${edition}";` : `syntax = ${literal(syntax)};`,
    ...(file.package === "" ? [] : [`package ${file.package};`]),
    "",
    ...file.dependency.map(
      (name, at) => `import ${file.publicDependency.includes(at) ? "public " : ""}${literal(name)};`,
    ),
    ...optionLines(wkt.FileOptionsSchema, file.options),
    "",
    ...scopeLines({ ...file, nestedType: file.messageType }, syntax, []),
    ...file.service.flatMap(({ name, method }) => block(`service ${name}`, method.map(methodLine))),
  ];
  return `${lines
    .join("\n")
    .replaceAll(/\n{3,}/g, "\n\n")
    .trimEnd()}\n`;
}

/** Maps' entries and groups are written where their fields are. */
function scopeLines(scope: Scope, syntax: string, fields: wkt.FieldDescriptorProto[]): string[] {
  const groups = new Set([...fields, ...scope.extension].filter((one) => isGroup(one, syntax)).map(typeNameAlone));
  return [
    ...scope.nestedType
      .filter(({ name, options }) => !options?.mapEntry && !groups.has(name))
      .flatMap((message) => block(`message ${message.name}`, messageLines(message, syntax))),
    ...scope.enumType.flatMap((one) =>
      block(`enum ${one.name}`, [
        ...optionLines(wkt.EnumOptionsSchema, one.options),
        ...one.value.map(
          ({ name, number, options }) =>
            `${name} = ${number}${inBrackets(optionsOf(wkt.EnumValueOptionsSchema, options))};`,
        ),
        ...reservedLines(one, 0, syntax),
      ]),
    ),
    ...scope.extension.flatMap((field) => block(`extend ${field.extendee}`, fieldLines(field, scope, syntax))),
  ];
}

function messageLines(message: wkt.DescriptorProto, syntax: string): string[] {
  const byOneof = groupBy(message.field, (field) => (isInOneof(field) ? field.oneofIndex : field));
  return [
    ...optionLines(wkt.MessageOptionsSchema, message.options),
    ...Array.from(byOneof, ([oneof, fields]) => {
      const lines = fields.flatMap((field) => fieldLines(field, message, syntax));
      return typeof oneof === "number" ? block(`oneof ${message.oneofDecl[oneof]?.name}`, lines) : lines;
    }).flat(),
    ...reservedLines(message, 1, syntax),
    ...message.extensionRange.map(({ start, end }) => `extensions ${start} to ${end - 1};`),
    ...scopeLines(message, syntax, message.field),
  ];
}

function fieldLines(field: wkt.FieldDescriptorProto, { nestedType }: Scope, syntax: string): string[] {
  const { name, number, label, jsonName, defaultValue, type } = field;
  const nested = field.typeName === "" ? undefined : nestedType.find((one) => one.name === typeNameAlone(field));
  const hasLabel = label !== LABEL.OPTIONAL || field.proto3Optional || (syntax === "proto2" && !isInOneof(field));
  const prefix = hasLabel ? `${LABEL[label].toLowerCase()} ` : "";
  if (nested && isGroup(field, syntax))
    return block(`${prefix}group ${nested.name} = ${number}`, messageLines(nested, syntax));
  // A descriptor has a default for bytes escaped already.
  const fallback =
    type === TYPE.STRING ? literal(defaultValue) : type === TYPE.BYTES ? `"${defaultValue}"` : defaultValue;
  const options = inBrackets([
    ...(isFieldSet(field, FIELD.defaultValue) ? [`default = ${fallback}`] : []),
    ...(jsonName === defaultJsonName(name) ? [] : [`json_name = ${literal(jsonName)}`]),
    ...optionsOf(wkt.FieldOptionsSchema, field.options),
  ]);
  const isMap = nested?.options?.mapEntry === true;
  const declared = isMap ? `map<${nested.field.map(typeText).join(", ")}>` : prefix + typeText(field);
  return [`${declared} ${name} = ${number}${options};`];
}

function methodLine({
  name,
  inputType,
  outputType,
  clientStreaming,
  serverStreaming,
}: wkt.MethodDescriptorProto): string {
  const side = (type: string, isStream: boolean): string => `(${isStream ? "stream " : ""}${type})`;
  return `rpc ${name}${side(inputType, clientStreaming)} returns ${side(outputType, serverStreaming)};`;
}

function reservedLines(
  { reservedRange, reservedName }: wkt.DescriptorProto | wkt.EnumDescriptorProto,
  endAfter: number,
  syntax: string,
): string[] {
  return [
    ...reservedRange.map(({ start, end }) => (end - endAfter === start ? `${start}` : `${start} to ${end - endAfter}`)),
    ...reservedName.map((name) => (syntax === "editions" ? name : literal(name))),
  ].map((what) => `reserved ${what};`);
}

function optionsOf(schema: DescMessage, options: Message | undefined): string[] {
  const { features, ...json } = options ? (toJson(schema, options, { useProtoFieldName: true }) as JsonObject) : {};
  const isText = (name: string): boolean =>
    schema.fields.some((one) => one.name === name && one.fieldKind === "scalar");
  return [
    ...Object.entries(json).flatMap(([name, value]) =>
      typeof value === "object"
        ? []
        : `${name} = ${typeof value === "string" && isText(name) ? literal(value) : String(value)}`,
    ),
    ...Object.entries(features ?? {}).map(([name, value]) => `features.${name} = ${value as string}`),
  ];
}

const optionLines = (schema: DescMessage, options: Message | undefined): string[] =>
  optionsOf(schema, options).map((option) => `option ${option};`);
const inBrackets = (options: string[]): string => (options.length > 0 ? ` [${options.join(", ")}]` : "");
const block = (head: string, lines: string[]): string[] => [`${head} {`, ...lines.map((line) => `  ${line}`), "}"];
const literal = (text: string): string => JSON.stringify(text);
const typeText = ({ type, typeName }: wkt.FieldDescriptorProto): string => typeName || TYPE[type].toLowerCase();
const typeNameAlone = ({ typeName }: wkt.FieldDescriptorProto): string => typeName.slice(typeName.lastIndexOf(".") + 1);
const isGroup = ({ type }: wkt.FieldDescriptorProto, syntax: string): boolean =>
  type === TYPE.GROUP && syntax === "proto2";
const isInOneof = (field: wkt.FieldDescriptorProto): boolean =>
  isFieldSet(field, FIELD.oneofIndex) && !field.proto3Optional;
