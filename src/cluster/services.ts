import type { JournalKind } from "../journal/kind.ts";
import type { EndOverdue } from "../journal/participant.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { GarbageCollector } from "../maintenance/garbage-collector.ts";
import type { LaneRun } from "../maintenance/lane-kind.ts";
import type { LaneMaintenance } from "../maintenance/lane-maintenance.ts";
import type { Context } from "../storage/context.ts";
import type { TableMarks } from "../storage/table-marks.ts";
import type { Catalogue } from "../topics/catalogue.ts";
import type { Topics } from "../topics/topics.ts";
import type { Leases } from "./leases.ts";
import type { ClusterTuning } from "./tuning.ts";

/** What leadership, the scheduler and the inspection commands work with. */
export interface ClusterServices {
  context: Context;
  catalogue: Catalogue;
  topics: Topics;
  lanes: Lanes;
  endOverdue: EndOverdue;
  leases: Leases;
  marks: TableMarks;
  /** Lanes first. The daily sweep visits them in this order. */
  kinds: readonly JournalKind<LaneRun>[];
  laneMaintenance: LaneMaintenance;
  garbageCollector: GarbageCollector;
  clusterTuning: ClusterTuning;
  trimDelayMs: number;
}
