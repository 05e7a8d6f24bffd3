// A Kafka share group (KIP-932) is a front end on queues: one for each topic that it reads (share-queues.ts). So its
// messages have a queue's delays, priorities and dead letters, and HTTP workers can take from the same queue.
//
// Members. They are kept in the group's journal (groups/share/), only so that tools can list them and refuse to change
// offsets under them. Every member is assigned every partition, and the queue shares the messages out (share-groups.ts).
//
// Fetching. A client fetches each partition from that partition's leader, so a receive names the partitions that it may
// take (share-session.ts). A client acknowledges by offset, and a queue settles by a delivery's serial. The session maps
// one to the other, in memory (holding.ts). As in Kafka, a session ends with its connection. If the process dies instead, its
// deliveries time out. A serial is never reused, so a late acknowledgement cannot settle a later delivery.

export {};
