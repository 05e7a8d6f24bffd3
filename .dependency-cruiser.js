/** What each folder of src/ may import, beside itself. */
const MAY_IMPORT = {
  base: [],
  client: [],
  storage: ["base"],
  records: ["base"],
  auth: ["base", "storage"],
  journal: ["base", "storage"],
  topics: ["base", "storage", "records", "journal"],
  log: ["base", "storage", "records", "journal", "topics"],
  groups: ["base", "storage", "auth", "records", "journal", "topics", "log"],
  queues: ["base", "storage", "auth", "records", "journal", "topics", "log"],
  cluster: ["base", "storage", "records", "journal", "topics", "log", "groups", "queues"],
  monitor: ["base", "storage", "log", "queues", "bucketlog.ts"],
  console: ["base", "auth", "client"],
  http: ["base", "auth", "monitor", "records", "topics", "log", "groups", "queues", "cluster", "bucketlog.ts"],
  kafka: ["base", "storage", "auth", "records", "topics", "log", "groups", "cluster", "bucketlog.ts"],
  lambda: ["base", "auth", "monitor", "log", "cluster", "http", "bucketlog.ts", "open-aws.ts"],
  cli: [
    "base",
    "auth",
    "records",
    "journal",
    "topics",
    "log",
    "cluster",
    "http",
    "kafka",
    "client",
    "open.ts",
    "serve.ts",
  ],
};

export default {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) => ({
      name: `${folder}-imports-one-way`,
      severity: "error",
      from: { path: `^src/${folder}/` },
      to: { path: "^src/", pathNot: `^src/(${[folder, ...allowed].join("|")})(/|$)` },
    })),
    {
      name: "every-folder-has-a-rule",
      severity: "error",
      from: { path: "^src/[^/]+/", pathNot: `^src/(${Object.keys(MAY_IMPORT).join("|")})/` },
      to: {},
    },
    {
      name: "only-adapters-know-a-store",
      severity: "error",
      from: { pathNot: "^src/(storage|lambda)/adapters/" },
      to: { path: "node_modules/(@aws-sdk|lmdb)/" },
    },
    {
      name: "only-the-root-chooses-adapters",
      severity: "error",
      from: { pathNot: "^src/(storage/adapters/|open(-aws)?\\.ts)" },
      to: { path: "^src/storage/adapters/" },
    },
    {
      name: "client-needs-only-fetch",
      severity: "error",
      from: { path: "^src/client/" },
      to: { pathNot: "^src/client/" },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
  ],
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: "node_modules" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
