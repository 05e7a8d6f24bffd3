// MQTT's sessions, on top of the log. src/mqtt/ has the wire format, and only translates.
//
// Publishing. A message is a record whose key is its MQTT topic name (message.ts), in the topic that its route names
// (routes.ts). It is acknowledged once it is committed (message-store.ts). A retained message goes first to a compacted
// topic (retained.ts). A subscriber fixes its start in the log before it reads that topic, so it may get such a message
// twice, and cannot miss it.
//
// Delivering. Each server has one reader for each routed topic (topic-reader.ts), which matches every record against all
// of the server's filters. A subscriber that keeps up has no offsets of its own. One whose queue is full (outbox.ts), or
// that has just resumed, gets some, and catches up from the log together with any others that are at the same place. So a
// slow subscriber costs bounded memory and loses nothing. A shared subscription is a queue (shares.ts, share-reader.ts).
//
// Sessions. A session is one document (stored-session.ts), which names the connection that holds it. Every write is at the
// version that its writer last saw (session-claim.ts), so a server that wakes from a freeze can change nothing of a
// session that has moved. A new connection leaves the old one's server a notice, waits briefly for it to save and let
// go, and then takes the session anyway (sessions.ts).
//
// QoS 2 rests on saving before sending. Any server may die between two of these steps:
//
// - To a subscriber. The packet id and the record's place are saved before PUBLISH, so a successor sends the same packet
//   again. That PUBREC has come is saved before PUBREL, after which the client would take that packet for a new message.
// - From a publisher (inbox.ts). The packet ids are saved with an intent, which is an idempotency key and an offset, before
//   the records are written. A successor cancels the intent in its lane. That says whether the write has happened, and
//   stops it from happening later. If the lane has forgotten the key, it refuses the write in any case, and the successor
//   looks for the intent's id in the records from that offset on. A packet id is saved as free before PUBCOMP.
//
// A will is written in the same way, so a frozen server cannot publish one after its client has come back. One server
// sweeps the sessions (session-sweep.ts), for those whose server has gone and those that have expired.
export {};
