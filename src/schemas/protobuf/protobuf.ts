import {
  clone,
  create,
  createFileRegistry,
  type DescFile,
  type DescMessage,
  type FileRegistry,
  fromBinary,
  toBinary,
} from "@bufbuild/protobuf";
import { type FileDescriptorProto, FileDescriptorProtoSchema, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { messageOf, required } from "../../base/errors.ts";
import { escapeControls, quote } from "../../base/text.ts";
import { Reader, Writer, varintSize } from "../../records/binary-fields.ts";
import { describeProblems } from "../comparison.ts";
import { BadSchema, BadValue, MAX_DEPTH, MAX_PROBLEMS } from "../bounds.ts";
import type { Codec, Dependency, ParsedSchema } from "../format.ts";
import { BUILT_IN_TEXTS, WELL_KNOWN_FILES } from "./built-in-files.ts";
import { messagesIn, ProtobufComparison } from "./compatibility.ts";
import { TypeNames } from "./descriptors.ts";
import { descriptorFromText } from "./from-text.ts";
import { MessageCodec } from "./message-codec.ts";
import { textOf } from "./to-text.ts";

/** Of a file that came as text. Confluent's clients give it this name too. */
const DEFAULT_NAME = "default";

/** A .proto file, which may have been registered as its text or as its descriptor in base64. */
export class ProtobufSchema implements ParsedSchema {
  readonly canonical: string;
  readonly forms: { text: string; serialized: string };
  private readonly file: DescFile;
  private readonly registry: FileRegistry;
  private readonly codecs = new Map<DescMessage, Codec>();
  private readonly largest = { fieldCount: 0, nameLength: 0 };

  constructor(text: string, dependencies: readonly Dependency[] = []) {
    const { file, customOptions } = descriptorOf(text);
    const { name } = file;
    // With no name, it cannot clash with a file that it imports.
    const files = linked(Object.assign(file, { name: "" }), dependencies);
    try {
      this.registry = createFileRegistry(create(FileDescriptorSetSchema, { file: files }));
      this.file = required(this.registry.getFile(""), "the schema's file");
      const printed = textOf(file);
      const named = Object.assign(clone(FileDescriptorProtoSchema, file), { name: name || DEFAULT_NAME });
      const serialized = Buffer.from(toBinary(FileDescriptorProtoSchema, named)).toString("base64");
      this.forms = isBase64(text) ? { text: printed, serialized } : { text, serialized };
      this.canonical = JSON.stringify([printed, customOptions]);
    } catch (error) {
      throw new BadSchema(escapeControls(messageOf(error)));
    }
    for (const { fields } of messagesIn([...this.registry.files].flatMap(({ messages }) => messages))) {
      this.largest.fieldCount = Math.max(this.largest.fieldCount, fields.length);
      for (const field of fields) this.largest.nameLength = Math.max(this.largest.nameLength, field.name.length);
    }
  }

  problemsReading(writer: ProtobufSchema): string[] {
    const problems = new ProtobufComparison().compareFiles(this.file, writer.file);
    return describeProblems(problems.slice(0, MAX_PROBLEMS));
  }

  /** A count comes first, and then the message's index at each level of nesting. A count of 0 stands for the first message. */
  open(bytes: Buffer): { codec: Codec; payload: Buffer } {
    const reader = new Reader(bytes);
    let message: DescMessage | undefined;
    try {
      const count = reader.varint();
      if (count === 0) [message] = this.file.messages;
      for (let [level, within] = [0, this.file.messages]; level < Math.min(count, MAX_DEPTH); level++) {
        message = within[reader.varint()];
        within = message?.nestedMessages ?? [];
      }
    } catch {
      message = undefined;
    }
    if (!message) throw new BadValue("what follows the schema's id is not the index of one of its messages.");
    return { codec: this.codecOf(message), payload: bytes.subarray(reader.position) };
  }

  select(messageType?: string): { codec: Codec; prefix: Buffer } {
    const all = messagesIn(this.file.messages);
    const message =
      messageType === undefined
        ? all[0]
        : (all.find(({ typeName }) => typeName === messageType) ?? all.find(({ name }) => name === messageType));
    if (!message)
      throw new BadValue(`its schema has no message${messageType === undefined ? "" : ` ${quote(messageType)}`}.`);
    const indexes: number[] = [];
    for (let one: DescMessage | undefined = message; one; one = one.parent)
      indexes.unshift((one.parent?.nestedMessages ?? this.file.messages).indexOf(one));
    const numbers = message === all[0] ? [0] : [indexes.length, ...indexes];
    const prefix = Buffer.alloc(numbers.reduce((total, number) => total + varintSize(number), 0));
    const writer = new Writer(prefix, 0);
    for (const number of numbers) writer.varint(number);
    return { codec: this.codecOf(message), prefix };
  }

  private codecOf(message: DescMessage): Codec {
    const codec = this.codecs.get(message) ?? new MessageCodec(message, this.registry, this.largest);
    this.codecs.set(message, codec);
    return codec;
  }
}

/** The text of any .proto file that defines something has characters that base64 lacks. */
function isBase64(text: string): boolean {
  return /^[\w+/]+={0,2}$/.test(text);
}

function descriptorOf(text: string): ReturnType<typeof descriptorFromText> {
  if (!isBase64(text)) return descriptorFromText(text);
  try {
    const file = fromBinary(FileDescriptorProtoSchema, Buffer.from(text, "base64"));
    return { file, customOptions: unknownFieldsIn(Object.assign(file, { sourceCodeInfo: undefined })) };
  } catch (error) {
    throw new BadSchema(`it is neither a .proto file nor a descriptor in base64: ${escapeControls(messageOf(error))}`);
  }
}

/** Custom options are fields that descriptor.proto does not name. */
function unknownFieldsIn(value: unknown): unknown[] {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return [];
  const { $unknown = [], ...fields } = value as { $unknown?: { no: number; data: Uint8Array }[] };
  const own = $unknown.map(({ no, data }) => [no, Buffer.from(data).toString("base64")]);
  return [...own, ...Object.values(fields).flatMap(unknownFieldsIn)];
}

/** The file and all that it imports, each after its own imports. */
function linked(root: FileDescriptorProto, dependencies: readonly Dependency[]): FileDescriptorProto[] {
  const [names, started, files] = [new TypeNames(), new Set<string>(), new Map<string, FileDescriptorProto>()];
  const imported = (name: string): FileDescriptorProto => {
    const [wellKnown, builtIn] = [WELL_KNOWN_FILES.get(name), BUILT_IN_TEXTS.get(name)];
    if (wellKnown) return clone(FileDescriptorProtoSchema, wellKnown);
    const text =
      dependencies.findLast((one) => one.name === name)?.text ?? (builtIn && `syntax = "proto3"; ${builtIn}`);
    if (text !== undefined) return Object.assign(descriptorOf(text).file, { name });
    throw new BadSchema(`it imports ${quote(name)}. Register that file, and name it in this one's references.`);
  };
  const add = (file: FileDescriptorProto): void => {
    started.add(file.name);
    for (const name of file.dependency) {
      if (!started.has(name)) add(imported(name));
      if (!files.has(name)) throw new BadSchema(`the file ${quote(name)} imports itself.`);
    }
    names.link(file);
    files.set(file.name, file);
  };
  add(root);
  return [...files.values()];
}
