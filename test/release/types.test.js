// Code that compiled against an earlier release's client must compile against today's.
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/folders.js";
import { RELEASES } from "./releases.js";

const ROOT = join(import.meta.dirname, "../..");
const FLAGS = "--noEmit --strict --exactOptionalPropertyTypes --module nodenext --target es2022 --typeRoots none";

/**
 * The values that have joined a union, each after one that it had. A server returns them to any client, so the types must
 * have them, though a `switch` that covered the whole union no longer does. docs/upgrading.md lists each.
 */
const ADDED_TO_UNIONS = {
  '| "queue"': '| "subscription" | "transaction" | "subject" | "mqtt"',
  '| "write" | "admin"': '| "create"',
  '| "queue_not_found"': '| "subscription_not_found" | "transaction_not_found"',
  '| "topic_exists"': '| "queue_exists"',
};

const withAdditions = (text) =>
  Object.entries(ADDED_TO_UNIONS).reduce((all, [had, added]) => all.replaceAll(had, `${had} ${added}`), text);

/** Private members would make two copies of a class differ, however alike they were. */
function copyPublicTypes(from, to, change = (text) => text) {
  cpSync(join(from, "dist/types"), to, { recursive: true });
  for (const name of readdirSync(join(to, "client"), { recursive: true }).filter((one) => one.endsWith(".d.ts"))) {
    const file = join(to, "client", name);
    writeFileSync(file, change(readFileSync(file, "utf8")).replace(/^ +private .*\n/gm, ""));
  }
}

test.each(RELEASES)("each type that the client of release $name exports still fits today's", (release) => {
  const folder = scratchFolder();
  copyPublicTypes(release.folder, join(folder, "released"), withAdditions);
  copyPublicTypes(ROOT, join(folder, "today"));
  const names = readFileSync(join(folder, "released/client/index.d.ts"), "utf8").match(/\b[A-Z]\w+/g);
  const everything = readdirSync(join(folder, "released/client"))
    .map((name) => readFileSync(join(folder, "released/client", name), "utf8"))
    .join("");
  const checks = names.flatMap((name) => {
    const declaration = new RegExp(`export (declare class|interface|type) ${name}\\b(?:<(Value[^>]*)>)?`);
    const [, kind, parameters] = declaration.exec(everything);
    const type = parameters ? `${name}<${parameters.split(",").map(() => "string")}>` : name;
    const fits = (from, to) => `({}) as ${from}.${type} satisfies ${to}.${type};`;
    // Only the client makes instances of its classes, so those may gain members.
    return [fits("Today", "Released"), kind === "declare class" ? "" : fits("Released", "Today")];
  });
  const imports = ["Released", "Today"].map(
    (side) => `import type * as ${side} from "./${side.toLowerCase()}/client/index.js";`,
  );
  writeFileSync(join(folder, "check.ts"), [...imports, ...checks].join("\n"));

  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const options = { cwd: folder, encoding: "utf8" };
  const { stdout, status } = spawnSync(process.execPath, [tsc, ...FLAGS.split(" "), "check.ts"], options);
  expect([names.length > 30, stdout, status]).toEqual([true, "", 0]);
});
