import type { Context } from "../storage/context.ts";
import { RecordRules } from "./record-rules.ts";
import { SchemaStore } from "./schema-store.ts";
import { Subjects, WHOLE_REGISTRY } from "./subjects.ts";
import { TopicSchemas } from "./topic-schemas.ts";
import { ValueReader } from "./value-reader.ts";

/** One process's access to the registry, with its caches. */
export class Schemas {
  readonly store: SchemaStore;
  readonly subjects: Subjects;
  readonly ofTopics: TopicSchemas;
  readonly rules: RecordRules;

  constructor(readonly context: Context) {
    this.store = new SchemaStore(context);
    this.subjects = new Subjects(context);
    this.ofTopics = new TopicSchemas(context.runtime, this.subjects);
    this.rules = new RecordRules(context.runtime, this.store, this.ofTopics);
  }

  newValueReader(): ValueReader {
    return new ValueReader(this.store);
  }

  /** Passes `noting` one check for each item. The check throws if it is damaged, or names a schema that is missing. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    await this.store.verify(noting);
    await noting(() => this.subjects.read(WHOLE_REGISTRY));
    for await (const { read } of this.subjects.list())
      await noting(async () => {
        for (const { id } of read().versions) await this.store.get(id);
      });
  }
}
