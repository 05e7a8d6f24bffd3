// Copies another registry, with its ids and version numbers. It can be run again, and then copies only what is missing.
import { messageOf } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { hasCode } from "../client/errors.ts";
import { CommandFailed } from "./exit-codes.ts";
import { type RegisteredSchema, type RegistryClient, settingPath, subjectPath } from "./registry-client.ts";

export interface CopyReport {
  subjects: number;
  copied: number;
  alreadyThere: number;
  /** Each names a subject. The rest is copied all the same. */
  failures: string[];
}

const DELETED = { deleted: "true" };

export class RegistryCopy {
  readonly report: CopyReport = { subjects: 0, copied: 0, alreadyThere: 0, failures: [] };
  private readonly visited = new Set<string>();
  private readonly importing = new Set<string>();

  constructor(
    private readonly source: RegistryClient,
    private readonly target: RegistryClient,
  ) {}

  async run(): Promise<CopyReport> {
    const { source, target } = this;
    const subjects = await source.send<string[]>("GET", "/subjects", DELETED).catch((error: unknown) => {
      throw new CommandFailed(`The registry at --source did not list its subjects: ${messageOf(error)}`);
    });
    const softDeleted: { subject: string; version: number; id: number }[] = [];
    for (const subject of subjects) {
      const path = `${subjectPath(subject)}/versions`;
      const [all = [], live = []] = [await source.find<number[]>(path, DELETED), await source.find<number[]>(path)];
      for (const version of all) {
        const id = await this.copyVersion(subject, version);
        if (id !== undefined && !live.includes(version)) softDeleted.push({ subject, version, id });
      }
      this.report.subjects++;
    }
    // A schema has a higher id than those that it refers to, and must be deleted before them.
    for (const { subject, version } of softDeleted.sort((left, right) => right.id - left.id)) {
      const path = `${subjectPath(subject)}/versions/${version}`;
      await this.attempt(subject, async () => (await target.find(path)) && target.send("DELETE", path));
    }
    for (const subject of subjects) await this.attempt(subject, () => this.finish(subject));
    await this.copyCompatibility(undefined);
    return this.report;
  }

  /** Returns the schema's id, unless it could not be copied. */
  private async copyVersion(subject: string, version: number): Promise<number | undefined> {
    const { source, target, report } = this;
    return this.attempt(subject, async () => {
      const found = await source.version(subject, version, true);
      const { id, guid, schemaType, schema, references = [], metadata, ruleSet } = found;
      if (this.visited.size === this.visited.add(JSON.stringify([subject, version])).size) return id;
      const there = await target.find<RegisteredSchema>(`${subjectPath(subject)}/versions/${version}`, DELETED);
      if (there?.id === id && there.schema === schema) return (report.alreadyThere++, id);
      for (const one of references) await this.copyVersion(one.subject, one.version);
      if (!this.importing.has(subject))
        await target.send("PUT", settingPath("mode", subject), { force: "true" }, { mode: "IMPORT" });
      this.importing.add(subject);
      const body = { id, guid, version, schemaType, schema, references, metadata, ruleSet };
      await target.send("POST", `${subjectPath(subject)}/versions`, {}, body);
      return (report.copied++, id);
    });
  }

  /** An earlier run that was cut off may have left the subject in import mode. */
  private async finish(subject: string): Promise<void> {
    await this.copyCompatibility(subject);
    const path = settingPath("mode", subject);
    if ((await this.target.find<{ mode: string }>(path))?.mode === "IMPORT") await this.target.send("DELETE", path);
  }

  private async copyCompatibility(subject: string | undefined): Promise<void> {
    const path = settingPath("config", subject);
    const compatibility = (await this.source.find<{ compatibilityLevel?: string }>(path))?.compatibilityLevel;
    if (compatibility !== undefined) await this.target.send("PUT", path, {}, { compatibility });
  }

  /** Only a refusal of this one request lets the copy go on. */
  private async attempt<Result>(subject: string, work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "invalid_request") && !hasCode(error, "not_found")) throw error;
      this.report.failures.push(`Subject ${quote(subject)}: ${messageOf(error)}`);
      return undefined;
    }
  }
}
