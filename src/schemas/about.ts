// The schema registry, and what reads and writes records by its schemas. Nothing here is loaded until a request needs it.
//
// A schema is a document with an id from a counter. It never changes and is never erased, so any process may cache it, and
// a record stays readable after its subject has been deleted. A second document, named for the schema's content, holds its
// id. Whoever creates that one first decides the id, so concurrent registrations agree (schema-store.ts).
//
// A subject is one document: its versions, its compatibility level and its mode. A change is checked against what was read,
// and is stored only if the document is still at that version. So two versions that conflict cannot both be added, however
// long a process stalls (subjects.ts, registry.ts).
//
// Each format (avro/, json-schema/, protobuf/) turns a schema's text into a `ParsedSchema` (format.ts). Schemas and payloads
// come from users, so every walk over one spends from a `Budget`, and none fetches anything. Libraries parse and check JSON
// Schema and Protobuf. Avro is read here, since the library for it rounds 64-bit integers, and cannot be given a budget.

export {};
