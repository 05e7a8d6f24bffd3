// AMQP 1.0. A client's sender is an `IncomingLink`, which stores messages in a topic and settles each once it is
// committed. A client's receiver is an `OutgoingLink`, which receives from a queue as far as its credit goes, and turns
// each outcome into a settlement. Nothing is stored for a connection, a session or a link: if the server dies, the
// messages that it held time out.
//
// types.ts, read-values.ts and write-values.ts are AMQP's type system, and frames.ts its frames. message-to-record.ts and
// record-to-message.ts keep a message's sections in a record's key, value and headers.
//
// rhea is not used. It reports a rejected delivery as accepted when it follows an accepted one in the same turn of the
// event loop, it loses the types of what it decodes, and it buffers frames of any size.
export {};
