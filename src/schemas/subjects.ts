import { overloaded } from "../base/errors.ts";
import { backOff } from "../base/runtime.ts";
import { escapeControls, quote } from "../base/text.ts";
import { type DocumentContext, Documents, jsonCodec } from "../storage/documents.ts";
import { RegistryError } from "./errors.ts";

export const COMPATIBILITY_LEVELS = [
  "BACKWARD",
  "BACKWARD_TRANSITIVE",
  "FORWARD",
  "FORWARD_TRANSITIVE",
  "FULL",
  "FULL_TRANSITIVE",
  "NONE",
] as const;
export const MODES = ["READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"] as const;
export type Compatibility = (typeof COMPATIBILITY_LEVELS)[number];
export type Mode = (typeof MODES)[number];

/** Those that are soft-deleted count too. */
export const MAX_VERSIONS = 1000;
const MAX_NAME_BYTES = 255;
const MAX_ATTEMPTS = 20;
/** Stands for the whole registry, where a subject's name could be given. */
export const WHOLE_REGISTRY = Symbol("the whole registry");
export type Scope = string | typeof WHOLE_REGISTRY;

export interface Version {
  version: number;
  id: number;
  digest: string;
  /** Present if it is not the digest. */
  guid?: string | undefined;
  createdAtMs: number;
  isDeleted?: true | undefined;
}

/** The whole registry's settings are kept in the same form, with no versions. */
export interface Subject {
  /** In order of version. */
  versions: Version[];
  compatibility?: Compatibility | undefined;
  /** Kept for clients. Layout never tells two schemas apart. */
  normalize?: boolean | undefined;
  mode?: Mode | undefined;
  /** When the last request that changed it arrived. A deletion or a change of settings that arrived earlier is refused. */
  changedAtMs: number;
}

const EMPTY: Subject = { versions: [], changedAtMs: 0 };

export function liveVersionsOf({ versions }: Subject, withDeleted = false): Version[] {
  return withDeleted ? versions : versions.filter(({ isDeleted }) => !isDeleted);
}

/** Subjects by name. One that does not exist reads as empty. */
export class Subjects {
  private readonly stored: Documents<Subject>;
  private readonly cluster: Documents<Subject>;

  constructor(private readonly context: DocumentContext) {
    this.stored = new Documents(context, "subjects", jsonCodec("subject"));
    this.cluster = new Documents(context, "cluster", jsonCodec("subject"));
  }

  async read(scope: Scope): Promise<Subject> {
    const [documents, name] = this.placeOf(scope);
    return (await documents.get(name))?.value ?? EMPTY;
  }

  /** Reading one throws if it is damaged, and leaves the rest readable. */
  async *list(prefix = ""): AsyncGenerator<{ name: string; read: () => Subject }> {
    const escaped = encodeURIComponent(prefix);
    const range = prefix === "" ? {} : { after: escaped.slice(0, -1) || undefined, through: `${escaped}\x7f` };
    for await (const { name, read } of this.stored.list(range))
      if (name.startsWith(escaped)) yield { name: decodeURIComponent(name), read: () => read().value };
  }

  /**
   * Stores what `change` makes of the subject, if that is still as it was read, and otherwise runs it again. It returns its
   * argument to write nothing. After a write in doubt it may see its own result.
   */
  async change(scope: Scope, change: (current: Subject) => Promise<Subject> | Subject): Promise<Subject> {
    const [documents, name] = this.placeOf(scope);
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const before = await this.read(scope);
      const after = await change(before);
      if (after === before) return after;
      const [wanted, expected] = [JSON.stringify(after), JSON.stringify(before)];
      const stored = await documents.update(name, (current) =>
        JSON.stringify(current ?? EMPTY) === expected ? after : current,
      );
      if (JSON.stringify(stored) === wanted) {
        if (isEmpty(after)) await documents.deleteIf(name, isEmpty);
        return after;
      }
      await backOff(this.context.runtime, attempt, 5, 200);
    }
    throw overloaded("The subject keeps being changed by others. Try again.");
  }

  /** True if it was damaged. Its schemas stay. */
  dropIfDamaged(scope: Scope): Promise<boolean> {
    const [documents, name] = this.placeOf(scope);
    return documents.replaceIfDamaged(name, () => undefined);
  }

  /**
   * The subjects that have had a schema as a version, or with `referrers`, a schema that refers to it. A name is added before
   * the subject is changed and is never taken out, so the subject must be read to be sure.
   */
  usersOf(id: number, kind: "versions" | "referrers") {
    const hints = new Documents<null>(this.context, `schema-${kind}/${id}`, jsonCodec("pointer"));
    return {
      add: async (name: string): Promise<unknown> => hints.replace(encodeURIComponent(name), null, null),
      async *names(): AsyncGenerator<string> {
        for await (const { name } of hints.list()) yield decodeURIComponent(name);
      },
    };
  }

  private placeOf(scope: Scope): [Documents<Subject>, itemName: string] {
    if (scope === WHOLE_REGISTRY) return [this.cluster, "registry"];
    checkSubjectName(scope);
    return [this.stored, encodeURIComponent(scope)];
  }
}

export function checkSubjectName(name: string): void {
  const isPlain = escapeControls(name) === name && !/^\.{0,2}$|\p{Surrogate}/u.test(name);
  if (isPlain && Buffer.byteLength(name) <= MAX_NAME_BYTES) return;
  const rule = `Use 1 to ${MAX_NAME_BYTES} bytes with no control characters, other than "." or "..".`;
  throw new RegistryError("invalidSubject", `${quote(name)} is not a subject's name. ${rule}`);
}

function isEmpty({ versions, compatibility, normalize, mode }: Subject): boolean {
  return versions.length === 0 && (compatibility ?? normalize ?? mode) === undefined;
}
