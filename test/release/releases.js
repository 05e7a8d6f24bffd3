import { join } from "node:path";
import { run, startServer } from "../support/program.js";

/** Add each release here, with the newest format level that it knows. Every test in this folder runs against each. */
const RELEASED = [{ commit: "a18201fddee95f35adc5485434bae48dfc046396", level: 1 }];

export const RELEASES = RELEASED.map(({ commit, level }) => {
  const name = commit.slice(0, 7);
  const folder = join(import.meta.dirname, "../../.releases", name);
  const program = join(folder, "dist/bucketlog.js");
  return {
    name,
    commit,
    level,
    /** Where scripts/build-releases.js puts it. */
    folder,
    run: (args, options) => run(args, { ...options, program }),
    startServer: (flags) => startServer(flags, { program }),
  };
});
