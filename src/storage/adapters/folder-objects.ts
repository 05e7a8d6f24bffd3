import { randomUUID } from "node:crypto";
import {
  closeSync,
  fstatSync,
  fsync,
  mkdirSync,
  openSync,
  read,
  readSync,
  renameSync,
  statSync,
  writev,
} from "node:fs";
import { readdir, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import { promisify } from "node:util";
import { systemCodeOf } from "../../base/errors.ts";
import { recentMap } from "../../base/recent-map.ts";
import { KIB, MIB, MINUTE_MS } from "../../base/sizes.ts";
import {
  type ByteRange,
  chunksOf,
  type ListedObject,
  type ObjectBody,
  type ObjectPage,
  type ObjectStore,
} from "../object-store.ts";
import { diskError } from "./disk-errors.ts";

/** Removing a file that is still being written only makes its put fail and be retried, so this need not be long. */
const ABANDONED_AFTER_MS = MINUTE_MS;

const WRITE_BYTES = 4 * MIB;
/** Copying this much from the kernel's cache takes less time than waking a thread to do it. */
const MAX_SYNC_READ_BYTES = 128 * KIB;
/** A read that takes longer has waited for the disk. */
const MAX_SYNC_READ_MS = 2;
/** So a slow disk blocks the main thread for at most a twentieth of the time. */
const SYNC_READ_PAUSE_FACTOR = 20;
const KEYS_PER_PAGE = 1000;
const MAX_DURABLE_FOLDERS = 10_000;
const [readFile, writeChunks, syncFile] = [promisify(read), promisify(writev), promisify(fsync)];

/**
 * Stores objects as files. Each is written under `incoming/`, synced, then renamed into place, so it appears
 * atomically. Only calls that wait for the disk are asynchronous: for the rest, the thread pool would cost more than
 * the call.
 */
export class FolderObjectStore implements ObjectStore {
  private readonly root: string;
  private readonly incoming: string;
  /** The identities of folders whose own names are known to have been synced, up to the root. */
  private readonly durable = recentMap<string>(MAX_DURABLE_FOLDERS);
  private syncReadsResumeAtMs = 0;

  constructor(folder: string) {
    this.root = resolve(folder);
    this.incoming = join(this.root, "incoming");
  }

  async put(key: string, body: ObjectBody, signal?: AbortSignal): Promise<void> {
    const draft = join(this.incoming, randomUUID());
    const path = join(this.root, key);
    const folder = dirname(path);
    try {
      const file = inFolder(this.incoming, () => openSync(draft, "w"));
      await writeAndSync(file, body, signal).finally(() => closeSync(file));
      inFolder(folder, () => renameSync(draft, path));
      await this.syncNewName(folder);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => undefined);
      throw diskError(error, this.root);
    }
  }

  get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    return this.onDisk(async () => {
      const file = openIfThere(join(this.root, key));
      if (file === undefined) return undefined;
      try {
        const { position = 0, sizeBytes = Infinity } = range ?? {};
        const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(sizeBytes, fstatSync(file).size - position)));
        return bytes.subarray(0, await this.readInto(bytes, file, position));
      } finally {
        closeSync(file);
      }
    });
  }

  /** Garbage collection lists objects, so a listing also removes the temporary files of crashed processes. */
  list(prefix: string, next = ""): Promise<ObjectPage> {
    return this.onDisk(async () => {
      if (next === "") await this.removeAbandonedDrafts();
      const objects: ListedObject[] = [];
      for await (const key of this.keysFrom(prefix, next)) {
        if (objects.length === KEYS_PER_PAGE) return { objects, next: key };
        const stats = await unlessMissing(stat(join(this.root, key)));
        if (stats) objects.push({ key, sizeBytes: stats.size });
      }
      return { objects };
    });
  }

  delete(keys: readonly string[]): Promise<string[]> {
    return this.onDisk(async () => {
      const paths = keys.map((key) => join(this.root, key));
      await Promise.all(paths.map((path) => rm(path, { force: true })));
      for (const folder of new Set(paths.map(dirname))) await this.removeIfEmpty(folder);
      return [];
    });
  }

  /** Small reads are synchronous for as long as they are quick. After a slow one they use the thread pool for a while. */
  private async readInto(bytes: Buffer, file: number, position: number): Promise<number> {
    const startMs = performance.now();
    if (bytes.length > MAX_SYNC_READ_BYTES || startMs < this.syncReadsResumeAtMs)
      return (await readFile(file, bytes, 0, bytes.length, position)).bytesRead;
    const bytesRead = readSync(file, bytes, 0, bytes.length, position);
    const tookMs = performance.now() - startMs;
    if (tookMs > MAX_SYNC_READ_MS) this.syncReadsResumeAtMs = startMs + SYNC_READ_PAUSE_FACTOR * tookMs;
    return bytesRead;
  }

  /** Syncs the folder, and the folders above it unless an earlier put has done that since it was made. */
  private async syncNewName(folder: string): Promise<void> {
    const identity = this.isKept(folder) ? folder : identityOf(folder);
    const isDurable = identity !== undefined && this.durable.get(folder) === identity;
    await Promise.all([syncFolder(folder), isDurable || folder === this.root || this.syncNewName(dirname(folder))]);
    this.durable.set(folder, identity);
  }

  /** In order, so that a listing can go on from a key. */
  private async *keysFrom(prefix: string, first: string): AsyncGenerator<string> {
    const entries = await unlessMissing(readdir(join(this.root, prefix), { withFileTypes: true }));
    for (const key of (entries ?? [])
      .map((entry) => `${prefix}${entry.name}${entry.isDirectory() ? "/" : ""}`)
      .sort()) {
      if (!key.endsWith("/")) {
        if (key >= first) yield key;
      } else if (key >= first || first.startsWith(key)) {
        yield* this.keysFrom(key, first);
      }
    }
  }

  /** Only an empty folder is removed. A put whose folder is removed this way is retried. */
  private async removeIfEmpty(folder: string): Promise<void> {
    if (this.isKept(folder)) return;
    await rmdir(folder).then(
      () => this.removeIfEmpty(dirname(folder)),
      () => undefined,
    );
  }

  private async removeAbandonedDrafts(): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.incoming))) ?? []) {
      const draft = join(this.incoming, name);
      const stats = await unlessMissing(stat(draft));
      if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) await rm(draft, { force: true });
    }
  }

  /** The top two levels have few folders, and those are never removed. */
  private isKept(folder: string): boolean {
    return relative(this.root, folder).split(sep).length <= 2;
  }

  private onDisk<Value>(work: () => Promise<Value>): Promise<Value> {
    return work().catch((error: unknown) => Promise.reject(diskError(error, this.root)));
  }
}

/** A new name is durable only once its folder is synced. Windows neither needs nor allows that. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const folder = openSync(path, "r");
  await syncFile(folder).finally(() => closeSync(folder));
}

async function writeAndSync(file: number, body: ObjectBody, signal: AbortSignal | undefined): Promise<void> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  const writeHeld = async (): Promise<void> => {
    signal?.throwIfAborted();
    // A disk that is filling up accepts only some of the bytes, and reports its error on the next write.
    for (let chunks = held; heldBytes > 0;) {
      const { bytesWritten } = await writeChunks(file, chunks);
      if ((heldBytes -= bytesWritten) > 0) chunks = [Buffer.concat(chunks).subarray(bytesWritten)];
    }
    held = [];
  };
  for await (const chunk of chunksOf(body)) {
    held.push(chunk);
    if ((heldBytes += chunk.length) >= WRITE_BYTES) await writeHeld();
  }
  await writeHeld();
  await syncFile(file);
}

function openIfThere(path: string): number | undefined {
  try {
    return openSync(path, "r");
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Tells a folder from an earlier one of the same name, if the file system says when each was made. */
function identityOf(folder: string): string | undefined {
  const { ino, birthtimeNs } = statSync(folder, { bigint: true });
  return birthtimeNs > 0 ? `${ino} ${birthtimeNs}` : undefined;
}

/** Creates the folder only if `work` fails for lack of it. */
function inFolder<Value>(folder: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    if (systemCodeOf(error) !== "ENOENT") throw error;
    mkdirSync(folder, { recursive: true });
    return work();
  }
}

async function unlessMissing<Value>(operation: Promise<Value>): Promise<Value | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
