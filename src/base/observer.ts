/** The code paths that healthy storage and a single process seldom take. */
export const RARE_PATHS = [
  "storage_retried",
  "race_lost",
  "write_in_doubt",
  "write_hidden_by_trim",
  "ticket_used",
  "ticket_counter_repaired",
  "gap_filled",
  "checkpoint_published",
  "checkpoint_reloaded",
  "checkpoint_replaced_while_loading",
  "journal_trimmed",
  "deleting_taken_over",
  "intake_uploaded_again",
  "duplicate_key",
  "request_expired",
  "closed_lane_met",
  "topic_change_finished_by_another",
  "read_retried",
  "leadership_taken_over",
  "leadership_handed_over",
  "swap_refused",
  "sealed",
  "merged",
  "expired",
  "segment_cut",
  "segment_streamed",
  "compacted",
  "compaction_resumed",
  "key_map_filled",
  "tombstones_dropped",
  "floor_raised",
  "revision_fenced",
  "orphan_collected",
  "deleted_journals_emptied",
  "run_resumed",
  "member_expired",
  "member_rejoined",
  "revocation_announced",
  "partition_released",
  "late_command_refused",
  "closed_journal_met",
  "spilled",
  "spills_merged",
  "spill_loaded",
  "spill_refused",
  "receipt_stale",
  "message_returned",
  "dead_letters_planned_again",
  "dead_letters_found_written",
  "flush_adopted",
  "manifest_paged",
  "page_opened",
  "flush_collected",
  "key_reserved",
  "fast_put_failed",
  "fast_zone_recovered",
  "fast_read_from_other_zone",
  "fast_copy_left",
] as const;

/** Those that only a subscription's dispatcher takes. */
export const RARE_DISPATCH_PATHS = [
  "claim_refused",
  "claim_taken_over",
  "claim_cautious",
  "claim_lost",
  "batch_halved",
  "record_dead_lettered",
] as const;

/** Those that only transactions take. */
export const RARE_TRANSACTION_PATHS = [
  "transaction_timed_out",
  "transaction_finished_by_another",
  "transaction_taken_over",
  "transaction_repeated",
  "transaction_confirmed_open",
  "transactional_id_expired",
] as const;

export type RarePath =
  | (typeof RARE_PATHS | typeof RARE_DISPATCH_PATHS | typeof RARE_TRANSACTION_PATHS)[number]
  | "table_commit_lost"
  | "table_files_merged";

/** Where the core reports what it cannot tell a caller. Messages never hold record contents. */
export interface Observer {
  warn(message: string, requestId?: string): void;
  count(path: RarePath): void;
}
