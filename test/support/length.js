/** `npm run test:long` sets TEST_LENGTH. Every other command runs the short form of each test. */
const IS_LONG = process.env.TEST_LENGTH === "long";

/** Chooses a test's size: its seeds, records or variants. Both sizes must face the same assertions. */
export const byLength = ({ short, long }) => (IS_LONG ? long : short);
