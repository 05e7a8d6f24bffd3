// How far an import has got. It is kept in the user's folder for state, under the topic's id and the file's SHA-256.
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { messageOf, systemCodeOf } from "../../base/errors.ts";
import { CommandFailed } from "../exit-codes.ts";

export interface ImportProgress {
  /** The flags that decide what the records are, which a later run must have too. */
  flags: string;
  /** What the idempotency keys begin with. */
  keyPrefix: string;
  /** These two are as they were at the start. */
  partitionCount: number;
  schemaId?: number | undefined;
  /** How many of the file's records are stored, or were skipped. */
  done: number;
  /** By partition: no later record of the file can be at a lower offset. */
  floors: number[];
  /** When the request for the next records was first sent, if it may have been. */
  sentAtMs?: number | undefined;
}

export class ProgressFile {
  private readonly path: string;

  constructor(topicId: string, digest: string) {
    const stateFolder = process.env.XDG_STATE_HOME?.trim() || join(homedir(), ".local", "state");
    this.path = join(stateFolder, "bucketlog", "imports", `${topicId}-${digest}.json`);
  }

  async read(): Promise<ImportProgress | undefined> {
    try {
      return JSON.parse(await readFile(this.path, "utf8")) as ImportProgress;
    } catch (error) {
      if (systemCodeOf(error) === "ENOENT") return undefined;
      throw this.failure(error);
    }
  }

  async write(progress: ImportProgress): Promise<void> {
    const draft = `${this.path}.${process.pid}`;
    try {
      await mkdir(dirname(this.path), { recursive: true });
      await writeFile(draft, JSON.stringify(progress), { flush: true });
      await rename(draft, this.path);
    } catch (error) {
      throw this.failure(error);
    }
  }

  private failure(error: unknown): CommandFailed {
    return new CommandFailed(
      `Cannot keep the import's progress in ${this.path}: ${messageOf(error)}. XDG_STATE_HOME chooses the folder.`,
    );
  }
}
