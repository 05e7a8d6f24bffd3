// Follows the README in a fresh clone, then installs that clone elsewhere, from a tarball and from its git URL.
import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { lazily } from "../../src/base/async.ts";
import { apiAt } from "../support/api.js";
import { startAwsServices } from "../support/aws-services.js";
import { byLength } from "../support/length.js";
import { longTest } from "../support/long-test.js";
import { follow, linkPackages, ROOT, serve as serveWith, stepsOf } from "../support/manual.js";
import { freePort } from "../support/wait.js";

const HOME = mkdtempSync(join(tmpdir(), "bucketlog-package-"));
const CLONE = join(HOME, "bucketlog");
/** Without what `npm run` has added, which would lend the checkout's programs. */
const ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(?:BUCKETLOG_|npm_(?!config_(?:registry|cache|userconfig)))/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_prefer_offline: "true",
};

const README = readFileSync(join(ROOT, "README.md"), "utf8");
const blocks = Array.from(README.matchAll(/```sh\n([^]*?)```/g), ([, block]) => block);
const used = new Set();

function blockWith(text) {
  const block = blocks.find((one) => one.includes(text));
  if (!block) throw new Error(`The README has no command with ${text}`);
  used.add(block);
  return block;
}

async function shell(script, cwd, env) {
  const options = { cwd, env: { ...ENV, ...env }, timeout: 500_000, maxBuffer: 1 << 26 };
  return (await promisify(execFile)("bash", ["-ec", script], options)).stdout;
}

/** The CDK's command looks up the caller's account, so that is pointed at a closed port on loopback. */
async function offlineCdk() {
  return {
    CDK_DISABLE_CLI_TELEMETRY: "true",
    CDK_DISABLE_VERSION_CHECK: "true",
    AWS_ENDPOINT_URL: `http://127.0.0.1:${await freePort()}`,
  };
}

const serve = (script, cwd, env) => serveWith(script, cwd, { ...ENV, ...env });

beforeAll(async () => {
  const files = (await shell("git ls-files -z --cached --others --exclude-standard", ROOT)).split("\0");
  for (const file of files.filter((name) => name && existsSync(join(ROOT, name))))
    cpSync(join(ROOT, file), join(CLONE, file));
  await shell(
    "git init -q && git config user.name test && git config user.email test@example.com && git add -A && git commit -qm copy",
    CLONE,
  );
});
afterAll(() => promisify(execFile)("rm", ["-rf", HOME]));

test("the README's quick start works in a fresh clone", async () => {
  const port = await freePort();
  const url = await serve(blockWith("npm start  "), CLONE, { BUCKETLOG_PORT: port, BUCKETLOG_KAFKA_PORT: 0 });
  const run = (text) => shell(blockWith(text).replaceAll(":8080", `:${port}`), CLONE, { BUCKETLOG_URL: url });
  expect(await run("curl")).toMatch(/"offset":0.*"value":"Hello, log"/);
  expect(await run("consume")).toBe("Hello, log\none\ntwo\n");
  expect((await apiAt(url).get("/")).text).toContain("<title>Bucketlog");
});

test("the README's commands for AWS work, as far as they can without it", async () => {
  // The clone has been installed already, and synthesis stands in for deployment.
  await shell(
    blockWith("cdk deploy")
      .replace("npm ci && ", "")
      .replace("cdk deploy", "cdk synth --quiet --no-notices --no-lookups"),
    CLONE,
    { ...(await offlineCdk()), CDK_VALIDATION: byLength({ short: "false", long: "true" }) },
  );
  expect(existsSync(join(CLONE, "cdk.out/Bucketlog.template.json"))).toBe(true);
  const services = await startAwsServices();
  onTestFinished(services.stop);
  const endpoints = {
    BUCKETLOG_S3_ENDPOINT: services.s3Endpoint,
    BUCKETLOG_DYNAMODB_ENDPOINT: services.dynamodbEndpoint,
  };
  const url = await serve(blockWith("--bucket"), CLONE, { ...endpoints, BUCKETLOG_PORT: 0, BUCKETLOG_KAFKA_PORT: 0 });
  expect((await apiAt(url).post("/v1/topics", { name: "t" })).status).toBe(201);
});

const tarball = lazily(async () => join(CLONE, (await shell("npm pack --silent", CLONE)).trim()));
const SOURCES = {
  "a tarball": tarball,
  "a git URL": () => `git+file://${CLONE}`,
};
// To install from git, npm installs the development packages once more, and then builds and packs the same tarball.
const WAYS = byLength({ short: ["a tarball"], long: Object.keys(SOURCES) });

test.each(WAYS)("installed from %s, the program, the client, the test server and the construct work", async (way) => {
  const project = join(HOME, way.replaceAll(" ", "-"));
  cpSync(join(import.meta.dirname, "user"), project, { recursive: true });
  writeFileSync(join(project, "package.json"), '{ "type": "module", "private": true }');
  await shell(
    blockWith("npm install git+file:///path/to/bucketlog\n").replace(
      "git+file:///path/to/bucketlog",
      await SOURCES[way](),
    ),
    project,
  );
  expect(
    readdirSync(join(project, "node_modules")).filter((name) => /cdk|constructs|esbuild|preact/.test(name)),
  ).toEqual([]);

  const shipped = ["LICENSE", "dist/THIRD-PARTY-NOTICES.txt", "dist/aws/functions/api/THIRD-PARTY-NOTICES.txt"];
  expect(shipped.filter((file) => !existsSync(join(project, "node_modules/bucketlog", file)))).toEqual([]);

  const program = "node_modules/.bin/bucketlog";
  const env = { BUCKETLOG_URL: await serve(`${program} serve --port 0 --kafka-port 0`, project) };
  expect(
    await shell(`echo hello | ${program} produce t && ${program} consume t --group g --exit-at-end`, project, env),
  ).toBe("hello\n");

  const compile = (file) => `${join(ROOT, "node_modules/.bin/tsc")} --strict --module nodenext --target es2022 ${file}`;
  expect(JSON.parse(await shell(`${compile("main.ts")} && node main.js`, project))).toEqual({
    totals: [12],
    statuses: [200, 200, 200],
  });

  for (const name of ["aws-cdk-lib", "constructs"])
    symlinkSync(join(ROOT, "node_modules", name), join(project, "node_modules", name));
  await shell(`${compile("--skipLibCheck stack.ts")} && node stack.js`, project, {
    CDK_VALIDATION: byLength({ short: "false", long: "true" }),
  });
  expect(readFileSync(join(project, "cdk.out/Shop.template.json"), "utf8")).toContain("AWS::Lambda::Url");
  const assets = readdirSync(join(project, "cdk.out"), { recursive: true });
  expect(assets.filter((name) => name.endsWith("console/main.js"))).toHaveLength(1);

  // With this flag, Node's `require` cannot load ES modules, as Jest's cannot.
  expect(await shell("node --no-experimental-require-module required.cjs", project)).toBe(
    "index.cjs,client.cjs,testing.cjs\n",
  );
  expect(await shell(`node -p 'require.resolve("bucketlog/cdk")'`, project)).toMatch(/index\.js\n$/);
});

// The deployment itself, and the step after it, are in test/emulator.
test.each(WAYS)("installed from %s, the package runs the tutorial", async (way) => {
  const [cwd, port, source] = [
    join(HOME, `tutorial-${way.replaceAll(" ", "-")}`),
    await freePort(),
    await SOURCES[way](),
  ];
  mkdirSync(cwd);
  const own = { BUCKETLOG_URL: `http://127.0.0.1:${port}`, BUCKETLOG_PORT: port, BUCKETLOG_KAFKA_PORT: 0 };
  const env = { ...ENV, ...own, ...(await offlineCdk()), CDK_VALIDATION: byLength({ short: "false", long: "true" }) };
  function rewrite(code) {
    if (code.includes("--save-dev") && byLength({ short: true, long: false })) {
      linkPackages(cwd, code.trim().split(" ").slice(3));
      return "";
    }
    return code
      .replace("git+file:///path/to/bucketlog", source)
      .replace(":8080", `:${port}`)
      .replace(/cdk deploy(.*) --outputs-file.*/, "cdk synth$1 --quiet --no-notices --no-lookups");
  }
  await follow(stepsOf("tutorial.md").slice(0, -1), { cwd, env, rewrite });
  expect(readFileSync(join(cwd, "cdk.out/Orders.template.json"), "utf8")).toContain("BillingFailed");
});

test("the client installs alone, from a packed file and from a git URL, in a few megabytes and with no native code", async () => {
  const [pack, fromFile, commit, fromGit] = blockWith("pack:client").trim().split("\n");
  await shell(`${pack}\n${commit.replace("npm run pack:client --", "node scripts/pack-client.js")}`, CLONE);
  await expect(shell("node scripts/pack-client.js --branch $(git branch --show-current)", CLONE)).rejects.toThrow(
    /holds something other/,
  );
  expect(await shell("git status --short", CLONE)).toBe("");
  const BUCKETLOG_URL = await serve("dist/bucketlog.js serve --port 0 --kafka-port 0", CLONE, {
    BUCKETLOG_DATA_DIR: join(HOME, "for-client"),
  });
  const ways = [
    [fromFile, "bucketlog-client"],
    [fromGit, "bucketlog-client"],
    [fromGit.replace("git+", "bucketlog@git+"), "bucketlog/client"],
  ];
  for (const [offset, [install, name]] of ways.entries()) {
    const project = join(HOME, `client-${offset}`);
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{ "type": "module", "private": true }');
    await shell(install.replace("/path/to/bucketlog", CLONE), project);
    const files = readdirSync(join(project, "node_modules"), { recursive: true });
    expect(files.filter((file) => /\.(?:node|wasm)$|binding\.gyp/.test(file))).toEqual([]);
    expect(parseInt(await shell("du -sk node_modules", project))).toBeLessThan(2000);
    const program = `import { BucketlogClient, json } from "${name}";
      const [placed] = await BucketlogClient.fromEnv().producer("t", { value: json<number>() }).append([{ value: 1 }]);
      console.log(placed.offset satisfies number);`;
    writeFileSync(join(project, "main.ts"), program);
    const compile = `${join(ROOT, "node_modules/.bin/tsc")} --strict --module nodenext --target es2022 main.ts`;
    const required = `node --no-experimental-require-module -p 'typeof require("${name}").BucketlogClient'`;
    expect(await shell(`${compile} && node main.js && ${required}`, project, { BUCKETLOG_URL })).toBe(
      `${offset}\nfunction\n`,
    );
  }
});

longTest("a project from cdk init builds, passes its Jest tests and synthesises", async () => {
  const project = join(HOME, "shop");
  mkdirSync(project);
  const cdk = `${join(ROOT, "node_modules/.bin/cdk")} --no-notices`;
  const env = await offlineCdk();
  await shell(`${cdk} init app --language typescript --generate-only && npm install ${await tarball()}`, project, env);
  cpSync(join(import.meta.dirname, "cdk-init"), project, { recursive: true });
  expect(await shell("npm run build && npm test 2>&1", project, env)).toMatch(/Tests: +2 passed, 2 total/);
  await shell(`${cdk} synth --quiet --no-lookups`, project, env);
  expect(readFileSync(join(project, "cdk.out/ShopStack.template.json"), "utf8")).toContain("AWS::Lambda::Url");
});

test("every command in the README has been run", () => {
  expect(blocks.filter((block) => !used.has(block))).toEqual([]);
});
