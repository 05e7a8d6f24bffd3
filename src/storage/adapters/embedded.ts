import { existsSync } from "node:fs";
import { mkdir, realpath } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { OpenStores } from "../stores.ts";
import { diskError, diskFull, isDiskFull } from "./disk-errors.ts";
import { FolderObjectStore, syncFolder } from "./folder-objects.ts";
import { LmdbMetadataStore } from "./lmdb-metadata.ts";

export async function openEmbeddedStores(
  dataDir: string,
): Promise<OpenStores & { checkRoom: () => void; objectsRoot: string }> {
  const root = resolve(dataDir);
  const objectsFolder = join(root, "objects");
  const metadataFolder = join(root, "metadata");
  try {
    await mkdir(objectsFolder, { recursive: true });
    await mkdir(metadataFolder, { recursive: true });
    const checkRoom = (): void => {
      if (isDiskFull(root)) throw diskFull(root);
    };
    // LMDB maps a new lock file before it has any blocks, and on a full disk the first touch kills the process.
    if (!existsSync(join(metadataFolder, "data.mdb"))) checkRoom();
    const metadata = new LmdbMetadataStore(metadataFolder);
    await Promise.all([metadataFolder, root].map(syncFolder));
    // The parent may be a folder that this user can enter but not read.
    await syncFolder(dirname(root)).catch(() => undefined);
    // A table's paths must be the same whichever link the folder was opened through.
    const objectsRoot = `${await realpath(objectsFolder)}/`;
    return {
      objects: new FolderObjectStore(objectsFolder),
      metadata,
      checkRoom,
      objectsRoot,
      close: () => metadata.close(),
    };
  } catch (error) {
    throw diskError(error, root);
  }
}
