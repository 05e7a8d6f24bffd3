import { hasCode } from "../base/errors.ts";
import type { ClusterServices } from "../cluster/services.ts";
import type { JournalKind } from "../journal/kind.ts";
import { laneIdsOf } from "../lane/lanes.ts";
import { MQTT_SPACES } from "../storage/mqtt-spaces.ts";
import type { Topic } from "../topics/topic.ts";
import { LaneCheck } from "./check-lane.ts";
import { checkOwners } from "./check-owners.ts";

const MAX_PROBLEMS_KEPT = 1000;

export interface VerifyReport {
  topics: number;
  segments: number;
  records: number;
  bytes: number;
  /** Each names an object or an item. */
  problems: string[];
}

/** Checks all that the catalogue leads to. It writes nothing, and is safe beside running servers. */
export class Verifier {
  readonly report: VerifyReport = { topics: 0, segments: 0, records: 0, bytes: 0, problems: [] };

  constructor(
    private readonly services: ClusterServices &
      Record<"keys" | "roles" | "groupSettings" | "subscriptions", Pick<JournalKind, "verify">> &
      Record<"schemas" | "mqttSessions", () => Promise<Pick<JournalKind, "verify">>>,
  ) {}

  /** Damage is reported. Any other failure, such as storage being down, is thrown. */
  async run(onlyTopic?: string): Promise<VerifyReport> {
    const { catalogue, marks } = this.services;
    await this.attempt(() => marks.check());
    await this.attempt(async () => {
      for await (const { name, read } of catalogue.list()) {
        if (onlyTopic === undefined || name === onlyTopic) await this.attempt(() => this.checkTopic(read()));
      }
    });
    for await (const { read } of catalogue.deletions.list()) await this.attempt(read);
    if (onlyTopic !== undefined) return this.report;
    await checkOwners(this.services, (check) => this.attempt(check));
    const { kinds, keys, roles, groupSettings, subscriptions } = this.services;
    const loaded = [
      ...((await this.hasAny("schemas", "subjects")) ? [await this.services.schemas()] : []),
      ...((await this.hasAny("tables")) ? [await this.services.tables()] : []),
      ...((await this.hasAny(...MQTT_SPACES.sessions, MQTT_SPACES.shares)) ? [await this.services.mqttSessions()] : []),
    ];
    for (const part of [...kinds, keys, roles, groupSettings, subscriptions, ...loaded])
      await part.verify?.((check) => this.attempt(check));
    return this.report;
  }

  /** The code for schemas, tables and MQTT sessions is loaded only where there are some. */
  private async hasAny(...spaces: string[]): Promise<boolean> {
    const pages = await Promise.all(spaces.map((space) => this.services.context.metadata.range({ space, limit: 1 })));
    return pages.some(({ items }) => items.length > 0);
  }

  private async checkTopic(topic: Topic): Promise<void> {
    if (topic.status !== "active") return;
    this.report.topics++;
    const { context, lanes } = this.services;
    const prefix = `Topic ${topic.name}: `;
    for (const laneId of laneIdsOf(topic)) {
      const check = new LaneCheck(context, lanes.get(laneId), this.report, (error) => this.note(error, prefix));
      await this.attempt(() => check.run(topic), prefix);
    }
  }

  private async attempt(check: () => unknown, prefix = ""): Promise<void> {
    try {
      await check();
    } catch (error) {
      this.note(error, prefix);
    }
  }

  private note(error: unknown, prefix: string): void {
    if (!hasCode(error, "data_damaged") && !hasCode(error, "format_too_new")) throw error;
    const { problems } = this.report;
    const problem = prefix + (error as Error).message;
    if (problems.length > MAX_PROBLEMS_KEPT || problems.some((known) => known.endsWith(problem))) return;
    problems.push(problems.length < MAX_PROBLEMS_KEPT ? problem : "There are more problems, which are not listed.");
  }
}
