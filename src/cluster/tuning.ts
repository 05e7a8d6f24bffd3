import { DAY_MS, SECOND_MS } from "../base/sizes.ts";

export interface ClusterTuning {
  /** How often a server renews its lease and looks at who else is there. */
  renewMs: number;
  /** A lease that has not been renewed for this long has expired. */
  leaseMs: number;
  /** How often a leader looks for work in what it knows already. */
  tickMs: number;
  /** How often it reads the index of due work, and each lane of its own that the index names. */
  pollMs: number;
  /** How many lanes it maintains at once. Each can hold some tens of megabytes, and moves about 10 MB/s on S3. */
  parallelTurns: number;
  /** How many idle lanes it reads again, in turn, each time that it looks at who else is there. */
  recheckedLanes: number;
  /** The slow sweep begins a pass this often, and visits this many journals in one run of maintenance. */
  sweepIntervalMs: number;
  sweepJournals: number;
  /** A cluster with no more lanes, groups and queues than this is swept whole in every run. */
  smallClusterJournals: number;
}

export const DEFAULT_CLUSTER_TUNING: ClusterTuning = {
  renewMs: 3 * SECOND_MS,
  leaseMs: 9 * SECOND_MS,
  tickMs: SECOND_MS / 2,
  pollMs: 5 * SECOND_MS,
  parallelTurns: 8,
  recheckedLanes: 1,
  sweepIntervalMs: DAY_MS,
  sweepJournals: 1000,
  smallClusterJournals: 32,
};
