// Makes `bucketlog-client`, a package with the client alone, from the build in dist/.
//   npm run pack:client                  writes bucketlog-client-VERSION.tgz in the current folder
//   npm run pack:client -- --branch NAME  commits it to that branch, since npm installs only a repository's root from git
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

const NAME = "bucketlog-client";
const BUILT = [
  "client.js",
  "client.cjs",
  "client-aws.js",
  "types/client",
  "types/http",
  "types/package.json",
  "THIRD-PARTY-NOTICES.txt",
];
/** Needed only for AWS credentials that are not in variables. */
const SDK_CHAIN = "@aws-sdk/credential-provider-node";

const root = join(import.meta.dirname, "..");
const { branch } = parseArgs({ options: { branch: { type: "string" } } }).values;
const whole = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const scratch = mkdtempSync(join(tmpdir(), "bucketlog-client-"));
const folder = join(scratch, "package");

function writePackage() {
  const { version, license, type, engines, browser, exports } = whole;
  const client = exports["./client"];
  for (const file of BUILT) cpSync(join(root, "dist", file), join(folder, "dist", file), { recursive: true });
  cpSync(join(root, "LICENSE"), join(folder, "LICENSE"));
  const manifest = {
    name: NAME,
    description: "The client for Bucketlog's HTTP API",
    ...{ version, license, type, engines, browser },
    main: client.require,
    types: client.types,
    // With `./client`, it can be installed under the name `bucketlog`, and no import has to change.
    exports: { ".": client, "./client": client, "./package.json": "./package.json" },
    typesVersions: { "*": { client: whole.typesVersions["*"].client } },
    peerDependencies: { [SDK_CHAIN]: "^3" },
    peerDependenciesMeta: { [SDK_CHAIN]: { optional: true } },
  };
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
}

/** With an index of its own, so that the checkout is not touched. */
function commitTo(ref) {
  const env = { ...process.env, GIT_INDEX_FILE: join(scratch, "index") };
  const git = (...args) => execFileSync("git", args, { cwd: root, env, encoding: "utf8" }).trim();
  const parent = git("for-each-ref", "--format=%(objectname)", ref);
  if (parent && JSON.parse(git("show", `${parent}:package.json`)).name !== NAME) {
    console.error(`The branch ${branch} holds something other than ${NAME}. Choose a new name.`);
    process.exitCode = 1;
    return;
  }
  git("--work-tree", folder, "add", "--all", "--force");
  const message = `Build ${NAME} from ${git("rev-parse", "--short", "HEAD")}`;
  git(
    "update-ref",
    ref,
    git("commit-tree", git("write-tree"), ...(parent ? ["-p", parent] : []), "-m", message),
    parent,
  );
  console.log(`Committed ${NAME} to the branch ${branch}.`);
}

try {
  writePackage();
  if (branch === undefined)
    execFileSync("npm", ["pack", "--silent", "--pack-destination", process.env.INIT_CWD ?? process.cwd()], {
      cwd: folder,
      stdio: "inherit",
    });
  else commitTo(`refs/heads/${branch}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
