import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { messageOf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { Transport } from "../../client/transport.ts";
import type { SchemaReference } from "../../schemas/schema-store.ts";
import { RegistryCopy } from "../copy-registry.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { type ClientFlags, connect, flag, httpUrl, numberFlag, repeated, subcommand } from "../flags.ts";
import { counted, printError, printJson, printLines, withProgress } from "../output.ts";
import { type RegisteredSchema, RegistryClient, settingPath, subjectPath } from "../registry-client.ts";

const TYPES_BY_EXTENSION: Partial<Record<string, string>> = { ".avsc": "avro", ".proto": "protobuf", ".json": "json" };

interface DefinitionFlags extends ClientFlags {
  type?: string;
  reference?: SchemaReference[];
}

const registryOf = (flags: ClientFlags): RegistryClient => new RegistryClient(connect(flags));

export function addSchemas(program: Command): void {
  const schemas = program.command("schemas").description("register, check, show, delete and copy schemas");
  // The program's own --version would take that flag.
  const versionFlag = (description: string) => numberFlag("--schema-version <number>", description, 1);
  const withDefinition = (command: Command): Command =>
    command
      .addOption(
        flag("--type <type>", "(default: by the file's ending, .avsc, .json or .proto)").choices([
          "avro",
          "json",
          "protobuf",
        ]),
      )
      .addOption(
        flag("--reference <name=subject:version>", "a schema that it refers to; may be repeated").argParser(
          repeated(reference),
        ),
      );

  subcommand(schemas, "list", "list the subjects").action(list);
  withDefinition(
    subcommand(schemas, "register <subject> <file>", "add a version, such as to the subject TOPIC-value"),
  ).action(register);
  withDefinition(
    subcommand(schemas, "check <subject> <file>", "say whether it is compatible, and register nothing"),
  ).action(check);
  subcommand(schemas, "show <subject>", "print a schema").addOption(versionFlag("(default: the latest)")).action(show);
  subcommand(schemas, "compatibility [subject]", "show or set the level of a subject, or of the whole registry")
    .addOption(flag("--set <level>", "BACKWARD, FORWARD or FULL, each perhaps with _TRANSITIVE, or NONE"))
    .action(compatibility);
  subcommand(schemas, "delete <subject>", "soft-delete a subject, or one version")
    .addOption(versionFlag("only this version"))
    .addOption(flag("--permanent", "delete for good what has been soft-deleted"))
    .action(remove);
  subcommand(schemas, "copy", "copy another registry, and keep its ids")
    .addOption(flag("--source <url>", "the other registry").argParser(httpUrl).makeOptionMandatory())
    .addOption(flag("--source-credentials <user:password>", "for its Basic authentication"))
    .action(copy);
}

function reference(text: string): SchemaReference {
  const [, name, subject = "", version] = /^([^=]+)=(.+):(\d{1,9})$/.exec(text) ?? [];
  if (name === undefined)
    throw new InvalidArgumentError("It must be NAME=SUBJECT:VERSION, such as money.proto=money:1.");
  return { name, subject, version: Number(version) };
}

async function definitionIn(file: string, { type, reference: references }: DefinitionFlags): Promise<object> {
  const schemaType = (type ?? TYPES_BY_EXTENSION[extname(file).toLowerCase()])?.toUpperCase();
  if (!schemaType) throw new CommandFailed("Say what the file is, with --type avro, json or protobuf.", EXIT.usage);
  try {
    return { schemaType, references, schema: new TextDecoder("utf-8", { fatal: true }).decode(await readFile(file)) };
  } catch (error) {
    throw new CommandFailed(`Cannot read ${quote(file)} as UTF-8 text: ${messageOf(error)}`);
  }
}

async function list(flags: ClientFlags): Promise<void> {
  const subjects = await registryOf(flags).send<string[]>("GET", "/subjects");
  return flags.json ? printJson({ subjects }) : printLines(subjects);
}

async function register(subject: string, file: string, flags: DefinitionFlags): Promise<void> {
  const path = `${subjectPath(subject)}/versions`;
  const {
    id,
    version,
    schemaType = "AVRO",
  } = await registryOf(flags).send<RegisteredSchema>("POST", path, {}, await definitionIn(file, flags));
  if (flags.json) return printJson({ subject, version, id, schemaType });
  return printLines([`It is version ${version} of subject ${subject}, of type ${schemaType}, and has the id ${id}.`]);
}

async function check(subject: string, file: string, flags: DefinitionFlags): Promise<void> {
  const [path, definition] = [`/compatibility${subjectPath(subject)}/versions`, await definitionIn(file, flags)];
  const { messages } = await registryOf(flags).send<{ messages: string[] }>(
    "POST",
    path,
    { verbose: "true" },
    definition,
  );
  if (flags.json) await printJson({ isCompatible: messages.length === 0, problems: messages });
  else await printLines(messages.length > 0 ? messages : ["It is compatible."]);
  if (messages.length > 0) throw new CommandFailed(`It is not compatible with subject ${quote(subject)}.`);
}

async function show(subject: string, flags: ClientFlags & { schemaVersion?: number }): Promise<void> {
  const found = await registryOf(flags).version(subject, flags.schemaVersion ?? "latest");
  return flags.json ? printJson(found) : printLines(found.schema.trimEnd().split(/\r?\n/));
}

async function compatibility(subject: string | undefined, flags: ClientFlags & { set?: string }): Promise<void> {
  const [registry, path] = [registryOf(flags), settingPath("config", subject)];
  if (flags.set !== undefined) await registry.send("PUT", path, {}, { compatibility: flags.set });
  const { compatibilityLevel } = await registry.send<{ compatibilityLevel: string }>("GET", path, {
    defaultToGlobal: "true",
  });
  return flags.json ? printJson({ compatibility: compatibilityLevel }) : printLines([compatibilityLevel]);
}

async function remove(
  subject: string,
  flags: ClientFlags & { schemaVersion?: number; permanent?: boolean },
): Promise<void> {
  const path = subjectPath(subject) + (flags.schemaVersion === undefined ? "" : `/versions/${flags.schemaVersion}`);
  const versions = [
    await registryOf(flags).send<number | number[]>("DELETE", path, { permanent: `${flags.permanent ?? false}` }),
  ].flat();
  if (flags.json) return printJson({ subject, versions });
  return printLines([
    `${flags.permanent ? "Deleted" : "Soft-deleted"} ${counted(versions.length, "version")} of subject ${subject}.`,
  ]);
}

async function copy(flags: ClientFlags & { source: string; sourceCredentials?: string }): Promise<void> {
  const { source: url, sourceCredentials, retryMs } = flags;
  if (new URL(url).username !== "")
    throw new CommandFailed("Give the user and password with --source-credentials.", EXIT.usage);
  const headers =
    sourceCredentials === undefined
      ? undefined
      : { authorization: `Basic ${Buffer.from(sourceCredentials).toString("base64")}` };
  const copying = new RegistryCopy(new RegistryClient(new Transport({ url, retryMs }), "", headers), registryOf(flags));
  const { report } = copying;
  const summary = (): string =>
    `Copied ${counted(report.copied, "version")} of ${counted(report.subjects, "subject")}, and ${report.alreadyThere} had been copied before.`;
  await withProgress(summary, () => copying.run());
  await (flags.json ? printJson(report) : printLines([summary()]));
  for (const failure of report.failures) printError(failure);
  if (report.failures.length > 0) throw new CommandFailed("Some versions could not be copied. The rest were.");
}
