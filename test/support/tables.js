import { parquetReadObjects } from "hyparquet";
import { expect } from "vitest";
import { createApp } from "../../src/http/app.ts";
import { loadCodec } from "../../src/records/compression.ts";
import { NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { readManifest, readManifestList } from "../../src/tables/manifests.ts";
import { keyIn } from "../../src/tables/pointer.ts";
import { apiOver } from "./api.js";
import { setLevel } from "./levels.js";
import { runMaintenance } from "./maintenance.js";
import { realTime } from "./real-time.js";
import { registryOf } from "./schemas.js";
import { World } from "./world.js";

/** Limits so low that a few records take the paths that gigabytes would. */
export const SMALL_TABLES = {
  rowGroupBytes: 600,
  fileBytes: 8000,
  smallFileBytes: 3000,
  commitFiles: 2,
  mergeCount: 2,
  manifestFiles: 2,
  maxSnapshots: 3,
};

/** A topic `t` with a table, on memory stores unless others are given. Each run of maintenance is a new process, five minutes after the last. */
export async function newTable({ partitions = 1, config, tables, stores } = {}) {
  const world = new World(realTime());
  const { objects, metadata, objectsRoot } = stores ?? {};
  if (stores) await setLevel(Object.assign(world, { objects, metadata }).metadata, NEWEST_LEVEL);
  // A small cluster is swept whole in every run, which would hide work that the index had lost.
  const newProcess = (options) =>
    world.process({ tables, objectsRoot, cluster: { smallClusterJournals: 0 }, ...options });
  const api = apiOver(createApp(newProcess()).request);
  await api.post("/v1/topics", { name: "t", partitions, config: { "table.enabled": "true", ...config } });
  const run = (process = newProcess()) => runMaintenance(process, { waitForTrim: false });
  const describe = async () => (await api.get("/v1/topics/t")).body.table;
  const read = async () => readTable(world.objects, (await describe()).metadataLocation);
  return {
    world,
    api,
    newProcess,
    run,
    describe,
    read,
    register: (schema, fields) => registryOf(api).register("t-value", schema, fields),
    rows: async () => (await read()).rows,
    async maintain(afterMs = 300_000, options) {
      world.runtime.skip(afterMs);
      const report = await run(newProcess(options));
      expect(report.failures).toEqual([]);
      return report;
    },
  };
}

/** Follows the metadata as an engine would, but gives each file's rows under that file's own names. */
export async function readTable(objects, location) {
  const get = (path) => objects.get(keyIn(path));
  const metadata = JSON.parse(await get(location));
  const list = metadata.snapshots.at(-1)["manifest-list"];
  const [manifests, files, rows] = [readManifestList(await get(list), list), [], []];
  for (const { key } of manifests) files.push(...readManifest(await get(key), key));
  const zstd = await loadCodec("zstd");
  const compressors = { ZSTD: (page, size) => new Uint8Array(zstd.decompress(Buffer.from(page), size)) };
  for (const { key } of files)
    rows.push(...(await parquetReadObjects({ file: new Uint8Array(await get(key)).buffer, utf8: false, compressors })));
  rows.sort((left, right) => left.partition - right.partition || Number(left.offset - right.offset));
  return { metadata, manifests, files, rows };
}

export const textOf = (bytes) => (bytes ? Buffer.from(bytes).toString() : null);
/** A row of a table with no schema, or a record fetched over HTTP, in a form that they share. */
export const summaryOf = ({ partition, offset, value }) =>
  `${partition} ${offset} ${typeof value === "string" ? value : textOf(value)}`;

export async function consumed(api, partitions = 1) {
  const all = [];
  for (let partition = 0; partition < partitions; partition++) all.push(...(await api.readAll("t", partition)));
  return all.map(summaryOf);
}
