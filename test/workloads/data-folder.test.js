import { afterEach, describe } from "vitest";
import { groupsAcrossServers } from "../suites/groups.js";
import { wholeProductSuite } from "../suites/whole-product.js";
import { scratchFolder } from "../support/folders.js";
import { stopAll } from "../support/program.js";

afterEach(stopAll);

describe("on one shared data folder", () => {
  const newStorage = () => ["--data-dir", scratchFolder()];
  wholeProductSuite(newStorage);
  groupsAcrossServers(newStorage);
});
