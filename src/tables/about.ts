// A topic's table is an Apache Iceberg table, of format version 2, under log/tables/TOPIC-ID/. Maintenance appends the
// topic's committed records to it (append.ts) and merges its small files (merge.ts). Nothing here is loaded for a cluster
// that has no table.
//
// Exactly once. One item, the pointer, names the table's current metadata and the offsets that it covers (pointer.ts). A
// worker reads the pointer, writes new objects, and replaces the pointer if it is still at the version that it read
// (commit.ts). So rows and their offsets are published together or not at all, and no worker needs a lease. One that has
// crashed, frozen or lost a race leaves only objects that nothing refers to.
//
// Garbage. Each object is named for the revision that its writer meant to make. Once the pointer has reached that revision,
// an object that it does not lead to can never come to be referred to, so it is deleted (garbage.ts). What a commit replaces
// is kept for an hour, for queries that are under way, and is deleted by a later commit.
//
// Retention and compaction wait for the pointer's offsets (topics/table-progress.ts). So a table that is stuck makes its
// topic grow, and every run of maintenance reports why.
//
// Columns. They are the union of the fields of every schema that the table has met (columns.ts). A column keeps its id, and
// its type only widens as Iceberg allows, so that every older file stays readable.

export {};
