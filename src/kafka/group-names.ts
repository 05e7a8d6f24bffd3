/**
 * Kafka lets the empty group id have offsets, though no members. Neither a URL nor the table can hold an empty name, so
 * that group is stored, permitted and shown over HTTP under this one.
 */
const NAME_OF_EMPTY_ID = "__empty_group_id";

export function groupNameOf(id: string): string {
  return id === "" ? NAME_OF_EMPTY_ID : id;
}

export function groupIdOf(name: string): string {
  return name === NAME_OF_EMPTY_ID ? "" : name;
}
