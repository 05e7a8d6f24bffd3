// What protoc works out for a file's descriptor, and checks of it.
import {
  type DescriptorProto,
  type FieldDescriptorProto,
  FieldDescriptorProto_Label,
  FieldDescriptorProto_Type,
  type FileDescriptorProto,
} from "@bufbuild/protobuf/wkt";
import { quote } from "../../base/text.ts";
import { BadSchema } from "../bounds.ts";

export const LABEL = FieldDescriptorProto_Label;
export const TYPE = FieldDescriptorProto_Type;
/** The scalar types, by their names in a .proto file. */
export const FIELD_TYPES = new Map(
  Object.entries(TYPE).flatMap(([name, type]) =>
    typeof type === "number" && !["MESSAGE", "GROUP", "ENUM"].includes(name) ? [[name.toLowerCase(), type]] : [],
  ),
);

const NAME = /^[A-Za-z_]\w{0,254}$/;
const MAX_FIELD_NUMBER = 2 ** 29 - 1;
const MAX_PACKAGE_LENGTH = 511;
/** As in protoc. */
const MAX_NESTING = 32;

export function defaultJsonName(name: string): string {
  return name.replaceAll(/_+(.?)/g, (_, next: string) => next.toUpperCase());
}

export function mapEntryName(fieldName: string): string {
  return `${defaultJsonName(`_${fieldName}`)}Entry`;
}

/** The types of some files, by their full names, which begin with a dot. */
export class TypeNames {
  private readonly types = new Map<string, FieldDescriptorProto_Type>();

  /** Adds the file's types, and gives each of its fields the full name of its type. The files that it imports come first. */
  link(file: FileDescriptorProto): void {
    if (file.package.length > MAX_PACKAGE_LENGTH) throw new BadSchema("its package's name is too long.");
    if (file.package !== "") for (const part of file.package.split(".")) checkName(part);
    const scope = file.package === "" ? "" : `.${file.package}`;
    const fields: [FieldDescriptorProto, scope: string][] = [];
    this.add({ ...file, nestedType: file.messageType, field: [] }, scope, fields, 0);
    for (const [field, within] of fields) {
      if (field.extendee !== "") field.extendee = this.resolve(field.extendee, within);
      if (field.typeName === "") continue;
      field.typeName = this.resolve(field.typeName, within);
      if (field.type !== TYPE.GROUP) field.type = this.types.get(field.typeName) ?? TYPE.MESSAGE;
    }
    for (const method of file.service.flatMap((service) => service.method)) {
      method.inputType = this.resolve(method.inputType, scope);
      method.outputType = this.resolve(method.outputType, scope);
    }
  }

  private add(
    {
      nestedType,
      enumType,
      field,
      extension,
    }: Pick<DescriptorProto, "nestedType" | "enumType" | "field" | "extension">,
    scope: string,
    fields: [FieldDescriptorProto, string][],
    depth: number,
  ): void {
    if (depth > MAX_NESTING) throw new BadSchema(`its messages are nested more than ${MAX_NESTING} deep.`);
    const taken = new Set<string | number>();
    for (const one of [...field, ...extension]) {
      const where = quote(`${scope.slice(1)}.${checkName(one.name)}`);
      if (one.number < 1 || one.number > MAX_FIELD_NUMBER)
        throw new BadSchema(`the number of ${where} is out of range.`);
      if (one.extendee === "" && taken.size + 2 !== taken.add(one.name).add(one.number).size)
        throw new BadSchema(`the name or number of ${where} is used twice.`);
      if (one.jsonName === "") one.jsonName = defaultJsonName(one.name);
      fields.push([one, scope]);
    }
    for (const { name, value } of enumType) {
      this.define(`${scope}.${checkName(name)}`, TYPE.ENUM);
      if (value.map((one) => checkName(one.name)).length === 0) throw new BadSchema(`${quote(name)} has no values.`);
    }
    for (const message of nestedType) {
      this.define(`${scope}.${checkName(message.name)}`, TYPE.MESSAGE);
      this.add(message, `${scope}.${message.name}`, fields, depth + 1);
    }
  }

  private define(name: string, type: FieldDescriptorProto_Type): void {
    if (this.types.has(name)) throw new BadSchema(`the type ${quote(name.slice(1))} is defined twice.`);
    this.types.set(name, type);
  }

  /** The innermost scope that has it wins. */
  private resolve(name: string, scope: string): string {
    for (let within = scope; ; within = within.slice(0, within.lastIndexOf("."))) {
      const candidate = name.startsWith(".") ? name : `${within}.${name}`;
      if (this.types.has(candidate)) return candidate;
      if (within === "") throw new BadSchema(`the type ${quote(name)} is not defined, here or in an import.`);
    }
  }
}

function checkName(name: string): string {
  if (NAME.test(name) && name !== "__proto__") return name;
  throw new BadSchema(`${quote(name)} is not a name that Protobuf allows.`);
}
