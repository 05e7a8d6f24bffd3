import type { JournalKind } from "../journal/kind.ts";
import type { EndOverdue } from "../journal/participant.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { GarbageCollector } from "../maintenance/garbage-collector.ts";
import type { LaneRun } from "../maintenance/lane-kind.ts";
import type { LaneMaintenance } from "../maintenance/lane-maintenance.ts";
import type { Context } from "../storage/context.ts";
import type { DueJournal } from "../storage/due-index.ts";
import type { TableMarks } from "../storage/table-marks.ts";
import type { Catalogue } from "../topics/catalogue.ts";
import type { Topics } from "../topics/topics.ts";
import type { Leases } from "./leases.ts";
import type { ClusterTuning } from "./tuning.ts";

/** What a run of maintenance offers to the tables that it visits. */
export interface TableRun {
  /** True once no new step should begin. */
  isOver: () => boolean;
  onRows: (count: number) => void;
  /** The time has run out with records left to append. */
  onBehind: () => void;
}

/** The maintenance of topics' tables. It needs no leader. */
export interface TableWork {
  /** Does the table's due work, and schedules its next visit. */
  maintain(due: DueJournal, run: TableRun): Promise<void>;
  /** Deletes those of the keys that are tables' garbage, and returns their number. */
  collect(keys: readonly string[], onFailure: (error: unknown) => void): Promise<number>;
  verify(noting: (check: () => unknown) => Promise<void>): Promise<void>;
}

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
  /** Loaded at its first use. */
  tables(): Promise<TableWork>;
  clusterTuning: ClusterTuning;
  trimDelayMs: number;
}
