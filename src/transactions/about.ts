// A transaction writes to several lanes and groups, its *participants*, and takes effect in all of them or in none. Each
// transactional id has a journal (machine.ts), and no process owns it, so there is no coordinator to fail over. A Kafka
// producer names its own id (kafka-producers.ts). Requests over HTTP share a fixed pool of them (atomic-writes.ts).
//
// 1. The journal names a participant before the transaction writes to it. So whoever ends the transaction knows all
//    the places that it may have reached.
// 2. Each write carries the transaction's producer id, serial and deadline. In a lane it is stored at once, and readers
//    of committed records stop before it. In a group it is a pending offset.
// 3. One entry in the journal decides the transaction, to commit or to abort. Later decisions change nothing.
// 4. Any process may then finish it, by giving its end to each participant (transactional-id.ts). A lane adds markers,
//    and a group takes or drops the offsets. Only then is the caller answered, or the producer id used again.
//
// A process may freeze between any two of these, and any write may land late. These rules make that safe:
//
// - A participant records an end even for a transaction that it never saw, and refuses that transaction's writes from
//   then on (journal/participant.ts). Otherwise a late write would open a transaction that nobody will end.
// - It remembers a bounded number of ends, and the highest deadline among those that it has forgotten. It refuses to open
//   a transaction whose deadline is no higher, unless the writer has seen it open since that forgetting. The exception
//   keeps a long timeout, or a wrong clock, from shutting out the others.
// - Any process may abort a transaction that is past its deadline. Readers do when they meet one (overdue.ts), and so does
//   maintenance (kind.ts). A wrong clock can abort a live transaction, but the journal still has one decision.
// - Starting a producer raises its epoch and aborts its open transaction in one entry, so an older instance can neither
//   write nor commit. With KIP-890 each end raises the epoch too, so no request can be taken for the next transaction.
// - Transactions that are open together have different producer ids, since Kafka's consumers drop aborted records by id.
//
// A request with an idempotency key always goes to the same journal of the pool, which holds one attempt for the key at a
// time. A retry aborts the attempt that is under way, and the entry that commits remembers the key and the results.
export {};
