// Writes the licence and the third-party notices that must go with a bundle.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const ROOT = join(import.meta.dirname, "..");
const read = (...path) => readFileSync(resolve(ROOT, ...path), "utf8").trimEnd();

/** For packages that name their licence and do not include its text. */
const STANDARD_TEXTS = {
  "Apache-2.0": "LICENSE",
  "(Apache-2.0 AND BSD-3-Clause)": "LICENSE",
  MIT: "scripts/licenses/MIT.txt",
};
/** Code of others that a package has compiled into itself. */
const COMPILED_IN = {
  "@bokuweb/zstd-wasm": "scripts/licenses/zstd.txt",
  "@bufbuild/protobuf": "scripts/licenses/protobuf-varint.txt",
};

function noticeOf(folder) {
  const { name, version, license, author, repository } = JSON.parse(read(folder, "package.json"));
  const files = readdirSync(folder).filter((file) => /^(?:licen[cs]e|copying|notice)/i.test(file));
  const texts = files.sort().map((file) => read(folder, file));
  if (texts.length === 0) {
    if (!STANDARD_TEXTS[license])
      throw new Error(`${name} has no licence file. Add the text of ${license} to scripts/notices.js.`);
    texts.push(
      `Copyright (c) ${author?.name ?? author ?? `the authors of ${repository.url}`}`,
      read(STANDARD_TEXTS[license]),
    );
  }
  if (COMPILED_IN[name]) texts.push(read(COMPILED_IN[name]));
  return [`${"=".repeat(80)}\n${name} ${version} (${license})`, ...texts].join("\n\n");
}

/** `results` are esbuild's, built with `metafile` and with `absWorkingDir` at the root. */
export function writeNotices(outdir, results) {
  const inputs = results.flatMap(({ metafile }) =>
    Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs)),
  );
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const notices = [...folders].sort().map((folder) => noticeOf(resolve(ROOT, folder)));
  const heading =
    "Bucketlog is under the Apache License 2.0, which is in LICENSE. The files here also contain these packages.";
  writeFileSync(join(outdir, "THIRD-PARTY-NOTICES.txt"), `${[heading, ...notices].join("\n\n")}\n`);
  copyFileSync(join(ROOT, "LICENSE"), join(outdir, "LICENSE"));
}
