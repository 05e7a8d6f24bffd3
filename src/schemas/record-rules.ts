import { BucketlogError, invalid } from "../base/errors.ts";
import { Pacer } from "../base/pacer.ts";
import type { Runtime } from "../base/runtime.ts";
import { MIB } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { InvalidRecords, MAX_RECORD_PROBLEMS } from "../produce/invalid-records.ts";
import type { NewRecord, SchemaChoice, SchemaRules } from "../produce/request.ts";
import type { RecordContent } from "../records/record.ts";
import type { Topic } from "../topics/topic.ts";
import { BadValue } from "./bounds.ts";
import type { SchemaStore } from "./schema-store.ts";
import { type SchemaSet, subjectsOf, type TopicSchemas } from "./topic-schemas.ts";
import { bodyOf, schemaNameOf, withSchemaId, type WithValue } from "./wire-format.ts";

const STEP_NS = 100;
const JSON_BYTE_NS = 20;
/** Of one request's values together. Defaults can make them larger than their JSON. */
const MAX_ENCODED_BYTES = 32 * MIB;

/** What a topic's schemas mean for the records that are written to it. A tombstone has no value, so it always passes. */
export class RecordRules implements SchemaRules {
  constructor(
    private readonly runtime: Runtime,
    private readonly store: SchemaStore,
    private readonly topicSchemas: TopicSchemas,
  ) {}

  async check(topic: Topic, records: readonly RecordContent[]): Promise<void> {
    const names = records.map(schemaNameOf);
    const areKnown = (known: SchemaSet): boolean =>
      names.every((one) => one === undefined || known.idOf(one) !== undefined);
    const schemas = await this.topicSchemas.of(subjectsOf(topic), areKnown);
    const level = topic.settings["schema.validation"];
    const [pacer, errors] = [new Pacer(this.runtime), new Map<number, BucketlogError>()];
    let last: { id: number; parsed: Awaited<ReturnType<SchemaStore["parsed"]>> } | undefined;
    for (let index = 0; index < records.length && errors.size < MAX_RECORD_PROBLEMS; index++) {
      const [record, id] = [records[index], schemas.idOf(names[index])];
      if (!record?.value || (id !== undefined && level === "id")) continue;
      try {
        if (id === undefined) throw schemas.problemWith(names[index]);
        if (last?.id !== id) last = { id, parsed: await this.store.parsed(id) };
        const { codec, payload } = last.parsed.open(bodyOf(record as WithValue));
        const pause = pacer.spend(STEP_NS * codec.check(payload));
        if (pause) await pause;
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        const rule = `Topic ${quote(topic.name)} has schema.validation=${level}.`;
        errors.set(index, invalid(`records[${index}].value`, `${error.reason} ${rule}`));
        await pacer.spend(JSON_BYTE_NS * (1000 + record.value.length));
      }
    }
    const [first] = errors.values();
    if (first)
      throw new InvalidRecords(
        first,
        Array.from(errors, ([index, { message }]) => ({ index, message })),
      );
  }

  async encode(topic: Topic, records: readonly NewRecord[], choice: SchemaChoice): Promise<NewRecord[]> {
    const id = await this.idFor(topic, choice, true);
    try {
      return await this.encodeWith(id, records, choice);
    } catch (error) {
      // The records may be of a version that was registered a moment ago.
      const latest = error instanceof BucketlogError ? await this.idFor(topic, choice, false) : id;
      if (latest === id) throw error;
      return this.encodeWith(latest, records, choice);
    }
  }

  /** Only the topic's own subjects can be chosen, so writing to a topic reveals no other schema. */
  private async idFor(topic: Topic, { id, subject }: SchemaChoice, mayBeCached: boolean): Promise<number> {
    const patterns = subjectsOf(topic);
    const find = (known: SchemaSet): number | undefined =>
      id === undefined ? known.latestIds.get(subject ?? patterns[0] ?? "") : known.idOf(id);
    const found = find(await this.topicSchemas.of(patterns, (known) => mayBeCached && find(known) !== undefined));
    if (found !== undefined) return found;
    const own = `The subjects of topic ${quote(topic.name)} are ${quote(patterns.join(", "))}.`;
    if (id !== undefined) throw invalid("schemaId", `${id} is no version of the topic's subjects. ${own}`);
    const remedy = `Register one, or name another subject. ${own}`;
    throw invalid("subject", `the topic has no schema under ${quote(subject ?? patterns[0] ?? "")}. ${remedy}`);
  }

  private async encodeWith(
    id: number,
    records: readonly NewRecord[],
    { messageType }: SchemaChoice,
  ): Promise<NewRecord[]> {
    const [parsed, pacer, encoded] = [await this.store.parsed(id), new Pacer(this.runtime), [] as NewRecord[]];
    let field = "messageType";
    try {
      const { codec, prefix } = parsed.select(messageType);
      let sizeBytes = 0;
      for (const [index, record] of records.entries()) {
        field = `records[${index}].value`;
        const payload = record.value && codec.fromJson(record.value);
        encoded.push(payload ? withSchemaId(record, id, prefix, payload) : record);
        if ((sizeBytes += payload?.length ?? 0) > MAX_ENCODED_BYTES)
          throw new BucketlogError(
            "too_large",
            `records: encoded, they take over ${MAX_ENCODED_BYTES} bytes. Send fewer.`,
          );
        await pacer.spend(JSON_BYTE_NS * (100 + (record.value?.length ?? 0) + (payload?.length ?? 0)));
      }
      return encoded;
    } catch (error) {
      throw error instanceof BadValue ? invalid(field, `${error.reason} The schema's id is ${id}.`) : error;
    }
  }
}
