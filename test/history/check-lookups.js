/** A lookup by time gives the first record that is that late: one that is, with no such record still there before it. */
export function* checkLookups({ lookups }, placements, mayHaveRemoved) {
  for (const lookup of lookups.filter(({ value }) => value)) {
    const { topic, partition, timestamp, value, start } = lookup;
    const what = `a lookup of ${timestamp} in ${topic}/${partition}`;
    const timeOf = ({ id }) => placements.sent.get(id)?.record.timestamp;
    const known = placements.in({ topicId: value.topicId, partition }).filter(({ knownAt }) => knownAt < start);
    const { id, offset = Infinity } = value.found ?? {};
    if (value.found && timeOf(value.found) !== value.found.timestamp)
      yield ["changed record", `${what} gave another time for ${id}`];
    if (value.found?.timestamp < timestamp) yield ["wrong seek", `${what} found an earlier record`];
    const isBetter = (place) =>
      timestamp === "newest"
        ? timeOf(place) > (value.found?.timestamp ?? -Infinity)
        : place.offset < offset && timeOf(place) >= timestamp;
    const missed = known.find((place) => isBetter(place) && !mayHaveRemoved(place, lookup));
    if (missed) yield ["wrong seek", `${what} passed over ${missed.id}, at offset ${missed.offset}`];
  }
}
