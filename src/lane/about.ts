// A lane is one journal that commits records for some of a topic's partitions. One entry covers all of them, which is
// why storage requests grow with flushes and not with partitions. machine.ts applies the commands of commands.ts to the
// state of state.ts.
//
// A lane begins with `open`. Each `append` describes slices, whose bytes are in the entry itself, in an intake object
// (intake-objects.ts) or in an object of their own (flush-objects.ts). apply-append.ts assigns the offsets, so the bytes
// can be stored before their offsets are known; read-slices.ts gives each batch its own. Maintenance later seals slices
// into segments and installs a new manifest with `swap`. `truncate` raises start offsets, and `close` ends the lane when
// its topic is deleted.
//
// Every check that matters runs inside `apply`, since whatever a writer saw beforehand may be out of date:
//
// - Lanes are opened to new partitions before the catalogue shows them, so a partition that a client can see is never
//   missing from its lane. They are closed before the topic's name is freed, so a process with a stale cache cannot
//   write to a deleted topic: it finds the lane closed and reads the catalogue again (topics/topic-lifecycle.ts).
// - An `append` is refused if its intake object's generation is below the lane's floor. The garbage collector raises
//   the floor before it deletes, so a writer that froze after uploading cannot commit an object that is gone.
// - A `swap` names the leader epoch and the revision that it was prepared at, and is refused if either has moved on. So
//   a deposed or frozen leader cannot undo newer work, or install segments that have been collected.
// - A lane remembers recent idempotency keys and producer sequences (producer-sequences.ts), and answers a retry with
//   the first attempt's offsets. Both memories are bounded (retry-memory.ts). From format level 2 they keep recent
//   requests whatever their count, and refuse new ones when full, so a burst cannot turn a retry into a duplicate.
// - A request carries its arrival time. It is refused if it arrived no later than a request that has been forgotten, or
//   more than a minute before the forgetting. The second rule stops a retry that arrived in time, froze, and woke after
//   its first attempt was forgotten.
// - A write in a transaction is refused once the lane has that transaction's end (journal/participant.ts). The `end`
//   adds a marker to each partition that was written to (apply-transactions.ts).
export {};
