// A consumer group shares its topics' partitions among its members, and stores their committed offsets. Its state
// (state.ts) is the result of applying the commands in its journal (commands.ts, machine.ts). No process owns a group,
// so any process can serve any request, and there is no coordinator to fail over.
//
// Joining. An HTTP poll without a cursor (consumers.ts) first registers its topics (register-topics.ts). That stores a
// starting position for all their partitions at once: if each owner resolved `latest` for itself, the records produced
// during a handover would be skipped. The poll then appends a join, and the assignor (assignor.ts) runs inside `apply`,
// so concurrent joins never conflict. The assignor sets only each partition's target. The owner changes when the old
// owner releases the partition in a poll (member-assignment.ts) or is removed, so a live member can commit first.
//
// Polling. A member's read positions are in its signed cursor (cursor.ts), so reading (poll.ts) needs no entry, and a
// client whose answer was lost sends the same cursor again and skips no record.
//
// Committing. A commit (commit.ts) names the epoch at which the member got each partition, and the cursor's serial.
// `apply` refuses an old epoch, so a member that was replaced cannot overwrite the new owner's offset. It also orders
// commits by serial (apply-offsets.ts), so a delayed commit cannot move an offset back, or undo a seek.
//
// Expiry. Heartbeats are small items outside the journal (heartbeats.ts), so idle members add no entries. They never
// confer ownership: a request that finds a session timed out appends the member's removal. A wrong clock can therefore
// cause a rebalance, but never two owners. Each join has a new id, so a late removal cannot affect a later join.
//
// Kafka's classic protocol (classic/) is a second state machine over the same journal and offsets. Members join, their
// leader assigns, and the generation fences their commits. KIP-848 (kip848/about.ts) uses the first machine. A group never
// has both HTTP and Kafka members. A share group (share/) has only its members here, and its messages in queues.
// Kafka's commits have no serial, and nor do joins, resets or deletions. They carry a basis instead (basis.ts), so that
// a request which stalled cannot undo a newer one.

export {};
