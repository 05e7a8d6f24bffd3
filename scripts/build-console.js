import { join } from "node:path";
import { build } from "esbuild";

/** Builds the console into `console/` in this folder, where a bundle in the same folder finds it. */
export function buildConsole(folder) {
  return build({
    absWorkingDir: join(import.meta.dirname, ".."),
    entryPoints: ["main.tsx", "style.css", "index.html", "icon.svg"].map((name) => `src/console/${name}`),
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: join(folder, "console"),
    bundle: true,
    metafile: true,
    minify: true,
    format: "esm",
    target: "es2022",
    jsx: "automatic",
    jsxImportSource: "preact",
    logLevel: "warning",
  });
}
