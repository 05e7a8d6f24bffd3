// Prints the table of APIs and versions in docs/kafka.md:  npx tsx scripts/kafka-api-table.js
import { fileURLToPath } from "node:url";
import { inChunksOf } from "../src/base/collections.ts";
import { APIS } from "../src/kafka/apis/index.ts";

const COLUMNS = 2;

export function apiTable() {
  const cells = APIS.map(({ key, name, versions: [first, last] }) => [
    key,
    name,
    first === last ? first : `${first} to ${last}`,
  ]);
  const headings = Array(COLUMNS).fill(["Key", "API", "Versions"]).flat();
  const rows = inChunksOf(COLUMNS, cells).map((row) => headings.map((_, index) => row.flat()[index] ?? ""));
  return [headings, headings.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(apiTable());
