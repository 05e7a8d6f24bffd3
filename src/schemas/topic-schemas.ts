import { coalesce } from "../base/async.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Topic } from "../topics/topic.ts";
import { BadValue } from "./bounds.ts";
import { liveVersionsOf, type Subject, type Subjects } from "./subjects.ts";
import { noSchemaId, type SchemaName } from "./wire-format.ts";

/** A new or deleted version takes effect in every process within this time. One that a record names is found at once. */
const CACHE_MS = 5 * SECOND_MS;
const MAX_CACHED = 1000;

/** The versions of some subjects, at one moment. */
export class SchemaSet {
  /** By subject. */
  readonly latestIds = new Map<string, number>();
  private readonly live = new Map<SchemaName, number>();
  private readonly all = new Map<SchemaName, number>();

  constructor(
    private readonly patterns: readonly string[],
    readonly readAtMs: number,
  ) {}

  add(name: string, subject: Subject): void {
    const latest = liveVersionsOf(subject).at(-1);
    if (latest) this.latestIds.set(name, latest.id);
    for (const { id, digest, guid = digest, isDeleted } of subject.versions)
      for (const known of isDeleted ? [this.all] : [this.all, this.live]) known.set(id, id).set(guid, id);
  }

  idOf(name: SchemaName | undefined, withDeleted = false): number | undefined {
    return name === undefined ? undefined : (withDeleted ? this.all : this.live).get(name);
  }

  /** Why `idOf` found nothing. */
  problemWith(name: SchemaName | undefined): BadValue {
    if (name === undefined) return noSchemaId();
    return new BadValue(`its schema, ${name}, is no version of subject ${quote(this.patterns.join(", "))}.`);
  }
}

/** The subjects of a topic's values. Each is a name, or a prefix followed by `*`. */
export function subjectsOf({ name, settings }: Topic): string[] {
  return settings["schema.subjects"].length > 0 ? settings["schema.subjects"] : [`${name}-value`];
}

export class TopicSchemas {
  private readonly cached = recentMap<{ read: () => Promise<SchemaSet>; latest?: SchemaSet }>(MAX_CACHED);

  constructor(
    private readonly runtime: Runtime,
    private readonly subjects: Subjects,
  ) {}

  /** They are read again unless they were read lately, and `isEnough`. */
  async of(patterns: readonly string[], isEnough: (known: SchemaSet) => boolean = () => false): Promise<SchemaSet> {
    const key = JSON.stringify(patterns);
    const entry = this.cached.get(key) ?? { read: coalesce(() => this.read(patterns)) };
    this.cached.set(key, entry);
    const { latest } = entry;
    if (latest && isRecent(this.runtime, latest.readAtMs, CACHE_MS) && isEnough(latest)) return latest;
    return (entry.latest = await entry.read());
  }

  private async read(patterns: readonly string[]): Promise<SchemaSet> {
    const schemas = new SchemaSet(patterns, this.runtime.nowMs());
    for (const pattern of patterns) {
      if (!pattern.endsWith("*")) schemas.add(pattern, await this.subjects.read(pattern));
      else for await (const { name, read } of this.subjects.list(pattern.slice(0, -1))) schemas.add(name, read());
    }
    return schemas;
  }
}
