// Kafka's newer group protocol (KIP-848) is a front end on the machine that HTTP members use: the server assigns, and
// an owner lets go of a partition before the next takes it over.
//
// Ids. A client makes up its member id, and keeps it when it joins again. So each join also gets an id of its own, as an
// HTTP member's does, and commands name that one. A late removal then cannot affect a later join.
//
// Reconciling. An HTTP member carries what it was told in its cursor. A Kafka member has no cursor, so the group records
// that (apply.ts): a partition is owned, then given, then revoking, and is released once a heartbeat no longer lists it.
// One that has not been given yet follows its target at once. A heartbeat (coordinator.ts) writes an entry only if its
// own member has such a step to take, so a join costs nothing to the members whose partitions do not move.
//
// Fencing. A member's epoch rises whenever it is given a partition or releases one. A commit names an epoch. An earlier
// one is accepted only for partitions that the member has owned ever since, so a former owner's commit changes nothing.
// A heartbeat may name any epoch since the last that the member acknowledged, because answers get lost.
//
// Changing protocol. When the first such member joins a classic group, `apply` converts the members, each with the
// partitions that it has (convert.ts). They go on sending JoinGroup, SyncGroup and Heartbeat, which classic-members.ts
// turns into the same steps. When only they are left, `apply` converts the group back, and they rebalance once.

export {};
