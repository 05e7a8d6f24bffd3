import { type EnvelopeKind, unwrap, wrap } from "../base/envelope.ts";
import { BucketlogError, hasCode, messageOf, overloaded } from "../base/errors.ts";
import { backOff, type Runtime } from "../base/runtime.ts";
import { describeItem, type Item, type ItemRange, type MetadataStore } from "./metadata-store.ts";
import { itemPages } from "./paging.ts";
import { mayHaveTakenEffect } from "./storage-error.ts";

const MAX_UPDATE_ATTEMPTS = 10;

export interface DocumentContext {
  metadata: MetadataStore;
  runtime: Runtime;
}

export interface Versioned<Value> {
  value: Value;
  version: string;
}

export interface Codec<Value> {
  encode(value: Value): Buffer;
  /** `what` names the item in errors. */
  decode(bytes: Buffer, what: string): Value;
}

export function jsonCodec<Value>(kind: EnvelopeKind): Codec<Value> {
  return { encode: (value) => wrap(kind, value), decode: (bytes, what) => unwrap<Value>(kind, bytes, what).header };
}

/** A space of the metadata store whose items each hold one value, and are changed by compare and swap. */
export class Documents<Value> {
  constructor(
    private readonly context: DocumentContext,
    private readonly space: string,
    private readonly codec: Codec<Value>,
  ) {}

  async get(name: string): Promise<Versioned<Value> | undefined> {
    const item = await this.context.metadata.get({ space: this.space, name });
    return item && this.decode(name, item);
  }

  /** `read` decodes the document, so that a damaged one need not hide those after it. */
  async *list(range: Omit<ItemRange, "space"> = {}): AsyncGenerator<{ name: string; read: () => Versioned<Value> }> {
    for await (const page of itemPages(this.context.metadata, { ...range, space: this.space })) {
      for (const item of page) yield { name: item.name, read: () => this.decode(item.name, item) };
    }
  }

  /**
   * Replaces the document with what `change` makes of it, and returns what is then stored. `change` returns its
   * argument to write nothing. It runs again after a lost race or a write in doubt, so it may see its own result.
   */
  async update<Next extends Value | undefined>(
    name: string,
    change: (current: Value | undefined) => Next,
  ): Promise<Next> {
    const key = { space: this.space, name };
    let doubt: unknown;
    try {
      for (let attempt = 1; attempt <= MAX_UPDATE_ATTEMPTS; attempt++) {
        const current = await this.get(name);
        const next = change(current?.value);
        if (next === undefined || next === current?.value) return next;
        const item = { version: this.context.runtime.newId(), value: this.codec.encode(next) };
        try {
          if (await this.context.metadata.put(key, item, current?.version ?? null)) return next;
        } catch (error) {
          if (!mayHaveTakenEffect(error)) throw error;
          doubt = error;
        }
        await backOff(this.context.runtime, attempt, 5, 200);
      }
      throw overloaded(`${describeItem(key)} keeps being changed by others. Try again.`);
    } catch (error) {
      if (doubt === undefined) throw error;
      const detail = `The change may or may not have been stored: check before repeating it. ${messageOf(doubt)}`;
      throw new BucketlogError("outcome_unknown", detail);
    }
  }

  /** Deletes the document if it is there and `applies` to it. */
  async deleteIf(name: string, applies: (current: Value) => boolean): Promise<void> {
    const current = await this.get(name);
    if (current && applies(current.value)) {
      await this.context.metadata.delete({ space: this.space, name }, current.version);
    }
  }

  /** One attempt, at a version that was read earlier. False if the document has changed since. */
  replace(
    name: string,
    ifVersion: string | null,
    value: Value,
    version = this.context.runtime.newId(),
  ): Promise<boolean> {
    return this.context.metadata.put(
      { space: this.space, name },
      { version, value: this.codec.encode(value) },
      ifVersion,
    );
  }

  /** For a document that is only a hint: deletes it if it is damaged, so that it can be written afresh. */
  async dropIfDamaged(name: string): Promise<void> {
    await this.replaceIfDamaged(name, () => undefined);
  }

  /** If the document is damaged, stores what `salvage` makes of its bytes, or deletes it. True if it was damaged. */
  async replaceIfDamaged(
    name: string,
    salvage: (bytes: Buffer) => Promise<Value | undefined> | Value | undefined,
  ): Promise<boolean> {
    const key = { space: this.space, name };
    const item = await this.context.metadata.get(key);
    if (!item) return false;
    try {
      this.decode(name, item);
      return false;
    } catch (error) {
      if (!hasCode(error, "data_damaged")) return false;
    }
    const value = await salvage(item.value);
    if (value === undefined) await this.context.metadata.delete(key, item.version);
    else await this.replace(name, item.version, value);
    return true;
  }

  private decode(name: string, item: Item): Versioned<Value> {
    return { value: this.codec.decode(item.value, describeItem({ space: this.space, name })), version: item.version };
  }
}
