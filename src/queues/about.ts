// A queue delivers a topic's records as separate messages, with visibility timeouts, retries and dead letters, as SQS
// does. It stores only offsets: the records stay in their topic. Its state (state.ts) is the result of applying the
// commands in its journal (commands.ts, machine.ts), so no process owns a queue, and a crash loses nothing.
//
// Scanning. Before a receive, queue-scanner.ts reads the new records, and appends a `scan` command that sorts them
// into priority bands. Each priority has a timed band, for delays and retries, and a plain one. The state says how far
// each partition has been scanned, and `apply` ignores anything below that, so two processes that scan the same records
// cannot enqueue them twice. A receive that runs out of time while scanning returns nothing, because a record that it
// has not seen might have a higher priority.
//
// Spilling. spiller.ts moves the tail of a long band into a sorted object, and loads it back as delivery reaches it, so
// the state stays small behind any backlog. A receive stops at the first spilled message that is due
// (ready-messages.ts), or later messages would overtake it. A spill is refused if its spans have changed since they
// were copied, as it could bring back delivered messages, or if its revision is old, as its object may be deleted.
//
// Receiving. receiver.ts appends a command that says only how much it wants, and `apply` chooses the messages
// (apply-deliveries.ts). So concurrent receives never conflict, and never get the same message. Each delivery has a new
// serial, which its receipt names, so a slow worker cannot settle a later delivery of its message (messages.ts).
// Visibility timeouts end by the time in the next entry, before its command is applied. So no timer has to survive a
// crash, and every process agrees on whether a settlement came in time.
//
// Dead-lettering. A message that is rejected, or has used its last attempt, stays in the state until
// dead-letter-writer.ts has copied it to the dead-letter topic. No write is atomic across two journals, so the writer
// first appends a plan that names an offset, and then produces on condition that the partition ends there. A process
// that finds the offset used reads it, to see whether the dead letters are there or a new plan is needed. So a crash
// between the steps neither loses nor repeats a dead letter. A redrive (admin.ts) copies nothing: it adds the
// dead-letter topic as a further source, which is scanned up to the offsets at which it then ended. A dead letter
// that is redriven by itself (redrive-one.ts) is noted in that source, so that a later scan leaves it out.

export {};
