// Turns a .proto file into a descriptor. protobufjs parses the text, but its own descriptors are not what protoc would write.
import {
  create,
  type DescMessage,
  fromJson,
  type JsonObject,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import * as wkt from "@bufbuild/protobuf/wkt";
import protobuf, { type Enum, type Field, type NamespaceBase, type ReflectionObject, type Type } from "protobufjs";
import { messageOf } from "../../base/errors.ts";
import { escapeControls, quote } from "../../base/text.ts";
import { BadSchema } from "../bounds.ts";
import { refuseHugeMessages } from "./message-sizes.ts";
import { defaultJsonName, FIELD_TYPES, LABEL, mapEntryName } from "./descriptors.ts";

type Init<Schema extends DescMessage> = MessageInitShape<Schema>;
type FieldInit = Exclude<Init<typeof wkt.FieldDescriptorProtoSchema>, wkt.FieldDescriptorProto>;

/** Type names are left as they were written. `customOptions` has those that a descriptor could only hold once they were resolved. */
export function descriptorFromText(text: string): { file: wkt.FileDescriptorProto; customOptions: unknown[] } {
  try {
    return new Conversion(text).result();
  } catch (error) {
    if (error instanceof BadSchema) throw error;
    throw new BadSchema(`it is neither a .proto file nor a descriptor in base64: ${escapeControls(messageOf(error))}`);
  }
}

class Conversion {
  private readonly customOptions: unknown[] = [];

  constructor(private readonly text: string) {}

  result(): ReturnType<typeof descriptorFromText> {
    // The library ends a comment only at LF.
    const source = this.text.replace(/^\ufeff/, "").replaceAll(/\r\n?/g, "\n");
    refuseHugeMessages(source);
    const parsed = protobuf.parse(source, { keepCase: true });
    const { root, package: name, imports = [], weakImports = [] } = parsed;
    const scope = name === undefined ? root : (root.lookup(`.${name}`) as NamespaceBase);
    if (scope !== root && root.nestedArray.length > 1) throw new BadSchema("the package must come before any type.");
    const edition = (scope.nestedArray[0] as { _edition?: string } | undefined)?._edition ?? "proto3";
    const number = (wkt.Edition as Record<string, unknown>)[`EDITION_${edition}`] as wkt.Edition | undefined;
    if (!/^proto[23]$/.test(edition) && !number) throw new BadSchema(`the syntax ${quote(edition)} is not known.`);
    const dependency = [...imports, ...weakImports];
    const publicNames = Array.from(this.text.matchAll(/\bimport\s+public\s+["']([^"'\n]*)/g), ([, one]) => one);
    const { nestedType: messageType, ...others } = this.contentsOf(scope);
    const file = create(wkt.FileDescriptorProtoSchema, {
      package: name,
      dependency,
      publicDependency: [...dependency.keys()].filter((index) => publicNames.includes(dependency[index])),
      ...(number ? { syntax: "editions", edition: number } : { syntax: edition === "proto3" ? edition : undefined }),
      messageType,
      ...others,
      service: childrenOf(scope, protobuf.Service).map((service) => ({
        name: service.name,
        options: this.options(wkt.ServiceOptionsSchema, service),
        method: service.methodsArray.map((method) => ({
          name: method.name,
          inputType: method.requestType,
          outputType: method.responseType,
          clientStreaming: method.requestStream,
          serverStreaming: method.responseStream,
          options: this.options(wkt.MethodOptionsSchema, method),
        })),
      })),
      options: this.options(wkt.FileOptionsSchema, { name: "", options: { ...root.options, ...scope.options } }),
    });
    return { file, customOptions: this.customOptions };
  }

  private contentsOf(scope: NamespaceBase) {
    return {
      nestedType: childrenOf(scope, protobuf.Type).map((type) => this.message(type)),
      enumType: childrenOf(scope, protobuf.Enum).map((one) => this.enumeration(one)),
      extension: childrenOf(scope, protobuf.Field).map((one) => ({ ...this.field(one, scope), extendee: one.extend })),
    };
  }

  /** A map's entries go after the other nested messages, so that those have the same indexes however a client counts. */
  private message(type: Type): Init<typeof wkt.DescriptorProtoSchema> {
    const fields = type.fieldsArray.filter(({ declaringField }) => !declaringField);
    const isSynthetic = ({ fieldsArray }: protobuf.OneOf): number =>
      Number(fieldsArray[0]?.options?.proto3_optional ?? 0);
    const oneofs = type.oneofsArray.toSorted((left, right) => isSynthetic(left) - isSynthetic(right));
    const oneofIndexes = new Map(oneofs.flatMap(({ oneof }, index) => oneof.map((name) => [name, index] as const)));
    const entries = fields
      .filter(({ map }) => map)
      .map((field) => ({
        name: mapEntryName(field.name),
        options: { mapEntry: true },
        field: [
          { name: "key", number: 1, label: LABEL.OPTIONAL, ...typeOf((field as unknown as protobuf.MapField).keyType) },
          { name: "value", number: 2, label: LABEL.OPTIONAL, ...typeOf(field.type) },
        ],
      }));
    const { nestedType, ...others } = this.contentsOf(type);
    return {
      name: type.name,
      field: fields.map((field) => ({ ...this.field(field, type), oneofIndex: oneofIndexes.get(field.name) })),
      nestedType: [...nestedType, ...entries],
      ...others,
      oneofDecl: oneofs.map((one) => ({ name: one.name, options: this.options(wkt.OneofOptionsSchema, one) })),
      extensionRange: reservedIn(type.extensions, 1).reservedRange,
      ...reservedIn(type.reserved, 1),
      options: this.options(wkt.MessageOptionsSchema, type),
    };
  }

  private field(field: Field, scope: NamespaceBase): FieldInit {
    const { name, id: number, map, repeated } = field;
    const { default: fallback, json_name: jsonName, proto3_optional: isOptional } = field.options ?? {};
    const isGroup = (scope.get(field.type) as { group?: boolean } | null)?.group === true;
    const isRequired = (field as { rule?: string }).rule === "required";
    return {
      name,
      number,
      label: map || repeated ? LABEL.REPEATED : isRequired ? LABEL.REQUIRED : LABEL.OPTIONAL,
      ...typeOf(map ? mapEntryName(name) : field.type),
      ...(isGroup && { type: wkt.FieldDescriptorProto_Type.GROUP }),
      jsonName: typeof jsonName === "string" ? jsonName : defaultJsonName(name),
      defaultValue: fallback === undefined ? undefined : defaultText(fallback),
      proto3Optional: isOptional === true || undefined,
      options: this.options(wkt.FieldOptionsSchema, field),
    };
  }

  private enumeration(enumeration: Enum): Init<typeof wkt.EnumDescriptorProtoSchema> {
    const { name, values, valuesOptions, reserved } = enumeration;
    return {
      name,
      value: Object.entries(values).map(([symbol, number]) => ({
        name: symbol,
        number,
        options: this.options(wkt.EnumValueOptionsSchema, { name: symbol, options: valuesOptions?.[symbol] }),
      })),
      ...reservedIn(reserved, 0),
      options: this.options(wkt.EnumOptionsSchema, enumeration),
    };
  }

  private options<Schema extends DescMessage>(
    schema: Schema,
    { name: owner, options = {} }: { name: string; options?: object },
  ): MessageShape<Schema> | undefined {
    const known: JsonObject = {};
    for (const [name, value] of Object.entries(options) as [string, string | number | boolean][]) {
      const [first = "", feature] = name.split(".");
      if (name.includes("(")) this.customOptions.push([owner, name, value]);
      else if (schema.fields.some((field) => field.name === first))
        known[first] = feature === undefined ? value : { ...(known[first] as JsonObject), [feature]: value };
    }
    return Object.keys(known).length > 0 ? fromJson(schema, known) : undefined;
  }
}

function childrenOf<Kind extends ReflectionObject>(scope: NamespaceBase, kind: new (...all: never[]) => Kind): Kind[] {
  return scope.nestedArray.filter((child): child is Kind => child instanceof kind);
}

function typeOf(name: string): Pick<FieldInit, "type" | "typeName"> {
  const type = FIELD_TYPES.get(name);
  return type === undefined ? { typeName: name } : { type };
}

/** A message's ranges end after their last number, and an enum's at it. */
function reservedIn(given: (number[] | string)[] | undefined, endAfter: number) {
  const ranges = given?.filter((one) => typeof one !== "string") ?? [];
  return {
    reservedRange: ranges.map(([start, last = 0]) => ({ start, end: last + endAfter })),
    reservedName: given?.filter((one) => typeof one === "string"),
  };
}

function defaultText(value: unknown): string {
  if (typeof value !== "number" || Number.isFinite(value)) return String(value);
  return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
}
