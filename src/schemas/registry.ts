import type { Grants } from "../auth/permissions.ts";
import type { Requester } from "../auth/required-permissions.ts";
import { sleep } from "../base/runtime.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate, refuseIfTooOld } from "../journal/late-requests.ts";
import { SCHEMAS_LEVEL } from "../storage/cluster-format.ts";
import { mayRead, requireOnSubject } from "./access.ts";
import { RegistryError, subjectNotFound } from "./errors.ts";
import type { ParsedSchema } from "./format.ts";
import {
  chosen,
  RegistryReader,
  type RegistryServices,
  type SubjectVersion,
  type VersionChoice,
} from "./registry-reader.ts";
import { effectiveSettings, refuseIfReadOnly } from "./registry-settings.ts";
import { asInvalidSchema, type Candidate, type SchemaDefinition } from "./schema-store.ts";
import {
  type Compatibility,
  liveVersionsOf,
  MAX_VERSIONS,
  type Subject,
  type Version,
  WHOLE_REGISTRY,
} from "./subjects.ts";

/** Import mode needs the id, and takes the other two. */
export interface Registration extends SchemaDefinition {
  id?: number | undefined;
  version?: number | undefined;
  guid?: string | undefined;
}

type Examined = { candidate: Candidate; parsed: ParsedSchema };

/** Adds versions to subjects, checks their compatibility, and deletes them. */
export class Registry {
  private readonly reader: RegistryReader;

  constructor(private readonly services: RegistryServices) {
    this.reader = new RegistryReader(services);
  }

  /** Returns the version that is this schema. If the subject has it already, that takes only permission to read. */
  async register(requester: Requester, name: string, registration: Registration): Promise<SubjectVersion> {
    const { context, subjects } = this.services;
    const { grants } = requester;
    if (!mayRead(grants, name)) grants.require("write", "subject", name);
    await context.format.require(SCHEMAS_LEVEL, "The schema registry");
    const examined = await this.reader.examine(grants, registration);
    const isWanted = ({ digest, id, version, isDeleted }: Version): boolean =>
      !isDeleted &&
      digest === examined.candidate.digest &&
      id === (registration.id ?? id) &&
      version === (registration.version ?? version);

    const stored = await subjects.change(name, async (subject) => {
      if (subject.versions.some(isWanted)) return subject;
      requireOnSubject(grants, "write", name);
      const added = await this.newVersion(requester, name, subject, registration, examined);
      await subjects.usersOf(added.id, "versions").add(name);
      for (const id of new Set(examined.candidate.referenceIds)) await subjects.usersOf(id, "referrers").add(name);
      refuseIfTooOld(context.runtime, requester);
      const versions = [...subject.versions, added].sort((left, right) => left.version - right.version);
      return { ...subject, versions, changedAtMs: Math.max(subject.changedAtMs, requester.arrivalMs) };
    });
    return { ...chosen(stored.versions.filter(isWanted), name, "latest"), subject: name };
  }

  /** Why the schema is not compatible with one version, or with those that the subject's level says. */
  async test(grants: Grants, name: string, definition: SchemaDefinition, choice?: VersionChoice): Promise<string[]> {
    const { subjects } = this.services;
    requireOnSubject(grants, "read", name);
    const [subject, general] = await Promise.all([subjects.read(name), subjects.read(WHOLE_REGISTRY)]);
    const examined = await this.reader.examine(grants, definition);
    const live = liveVersionsOf(subject);
    const against = typeof choice === "number" ? [chosen(live, name, choice)] : choice ? live.slice(-1) : live;
    return this.problemsWith(against, examined, effectiveSettings(subject, general).compatibility);
  }

  /** Deletes one version, or all. Deleting for good must follow a soft deletion. Returns the versions' numbers. */
  async delete(requester: Requester, name: string, isPermanent: boolean, choice?: VersionChoice): Promise<number[]> {
    const { context, subjects } = this.services;
    requireOnSubject(requester.grants, "admin", name);
    if (isPermanent && choice === undefined && (await subjects.dropIfDamaged(name))) return [];
    const general = await subjects.read(WHOLE_REGISTRY);
    let doomed: Version[] = [];
    await subjects.change(name, async (subject) => {
      refuseIfReadOnly(name, effectiveSettings(subject, general));
      doomed = versionsToDelete(subject, name, isPermanent, choice);
      for (const version of doomed) await this.refuseIfReferredTo({ ...version, subject: name }, doomed);
      refuseIfLate(context.runtime, requester, subject.changedAtMs);
      const versions = subject.versions.flatMap((one) =>
        doomed.includes(one) ? (isPermanent ? [] : { ...one, isDeleted: true as const }) : one,
      );
      // As in Confluent's registry, a subject's settings go with it.
      return { ...(choice !== undefined && subject), versions, changedAtMs: requester.arrivalMs };
    });
    return doomed.map(({ version }) => version);
  }

  private async newVersion(
    { grants }: Requester,
    name: string,
    subject: Subject,
    { id, guid, version: given }: Registration,
    examined: Examined,
  ): Promise<Version> {
    const { context, store, subjects } = this.services;
    const refusal = (detail: string): RegistryError =>
      new RegistryError("notPermitted", `Subject ${quote(name)} ${detail}`);
    const settings = effectiveSettings(subject, await subjects.read(WHOLE_REGISTRY));
    refuseIfReadOnly(name, settings);
    if (subject.versions.length >= MAX_VERSIONS)
      throw refusal(`has ${MAX_VERSIONS} versions, which is the most. Delete some permanently.`);
    const next = (subject.versions.at(-1)?.version ?? 0) + 1;
    const version = given ?? next;
    try {
      examined.parsed.compile?.();
    } catch (error) {
      asInvalidSchema(error);
    }

    if (settings.mode === "IMPORT") {
      if (id === undefined) throw refusal("is in import mode, so a schema must come with its id.");
      // Ids are shared by all subjects.
      grants.require("admin", "cluster");
      if (subject.versions.some((one) => one.version === version)) throw refusal(`has another version ${version}.`);
    } else {
      if (id !== undefined) throw refusal("is not in import mode, so a schema cannot choose its id.");
      if (version !== next) throw new RegistryError("invalidSchema", `The next version of ${quote(name)} is ${next}.`);
      const problems = await this.problemsWith(liveVersionsOf(subject), examined, settings.compatibility);
      const detail = `The schema is incompatible with an earlier one of subject ${quote(name)}, whose level is ${settings.compatibility}.`;
      if (problems.length > 0) throw new RegistryError("incompatible", [detail, ...problems].join(" "));
    }
    const { candidate } = examined;
    const stored = await (id === undefined ? store.add(candidate) : store.addWithId(candidate, id, guid));
    const ownGuid = stored.guid === stored.digest ? undefined : stored.guid;
    return { version, id: stored.id, digest: stored.digest, guid: ownGuid, createdAtMs: context.runtime.nowMs() };
  }

  /** The problems with the newest of these versions that has any. */
  private async problemsWith(
    versions: Version[],
    { candidate, parsed }: Examined,
    level: Compatibility,
  ): Promise<string[]> {
    const { context, store } = this.services;
    if (level === "NONE") return [];
    for (const { id, version } of level.endsWith("TRANSITIVE") ? versions.toReversed() : versions.slice(-1)) {
      const { schemaType } = await store.get(id);
      if (schemaType !== candidate.schemaType) return [`Version ${version} is of type ${schemaType}.`];
      const earlier = await store.parsed(id);
      const described = (reader: ParsedSchema, writer: ParsedSchema, what: string): string[] => {
        try {
          return reader.problemsReading(writer).map((problem) => `${what}: ${problem}.`);
        } catch (error) {
          return asInvalidSchema(error);
        }
      };
      const problems = [
        ...(level.startsWith("FORWARD") ? [] : described(parsed, earlier, `It cannot read version ${version}`)),
        ...(level.startsWith("BACKWARD") ? [] : described(earlier, parsed, `Version ${version} cannot read it`)),
      ];
      if (problems.length > 0) return problems;
      // Lets other requests run.
      await sleep(context.runtime, 0);
    }
    return [];
  }

  /** A schema that comes to refer to it at this very moment is unharmed, since it has the id, and schemas are never erased. */
  private async refuseIfReferredTo(target: SubjectVersion, doomed: Version[]): Promise<void> {
    for await (const { subject, version, id } of this.reader.referrersOf(target)) {
      if (subject === target.subject && doomed.some((one) => one.version === version)) continue;
      const detail = `Schema ${id} refers to version ${target.version} of subject ${quote(target.subject)}. Delete that first.`;
      throw new RegistryError("referenced", detail);
    }
  }
}

function versionsToDelete(subject: Subject, name: string, isPermanent: boolean, choice?: VersionChoice): Version[] {
  const [{ versions }, live] = [subject, liveVersionsOf(subject)];
  if (versions.length === 0) throw subjectNotFound(name);
  const named = choice && chosen(choice === "latest" && !isPermanent ? live : versions, name, choice);
  const what = named ? `Version ${named.version} of subject ${quote(name)}` : `Subject ${quote(name)}`;
  const isSoftDeleted = named ? named.isDeleted === true : live.length === 0;
  if (isPermanent && !isSoftDeleted) {
    const detail = `${what} must be soft-deleted before it is deleted permanently.`;
    throw new RegistryError(named ? "versionNotSoftDeleted" : "subjectNotSoftDeleted", detail);
  }
  if (!isPermanent && isSoftDeleted) {
    const detail = `${what} was soft-deleted already. Set permanent=true to delete it permanently.`;
    throw new RegistryError(named ? "versionSoftDeleted" : "subjectSoftDeleted", detail);
  }
  return named ? [named] : isPermanent ? versions : live;
}
