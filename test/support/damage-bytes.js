const EDGES = [0x00, 0x01, 0x7f, 0x80, 0xff];

/** For fuzzing: the frames of a valid conversation, with a few changed, cut, repeated, left out or swapped. */
export function damaged(frames, random) {
  const below = (count) => Math.floor(random() * count);
  const result = frames.map((frame) => Buffer.from(frame));
  for (let changes = 1 + below(3); changes > 0; changes--) {
    const [index, other] = [below(result.length), below(result.length)];
    const frame = result[index];
    const at = below(frame.length);
    [
      () => (frame[at] ^= 1 << below(8)),
      () => (frame[at] = below(256)),
      () => (frame[at] = EDGES[below(EDGES.length)]),
      () => (frame[at] += below(2) ? 1 : -1),
      () => (result[index] = frame.subarray(0, at)),
      () => result.splice(other, 0, frame),
      () => result.splice(index, 1),
      () => ([result[index], result[other]] = [result[other], frame]),
    ][below(8)]();
  }
  return result;
}
