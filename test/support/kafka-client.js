// A client for the APIs that kafkajs lacks. It uses the product's own codec, which test/interop checks against franz-go's.
import { APIS } from "../../src/kafka/apis/index.ts";
import { FrameReader, FrameWriter } from "../../src/kafka/codec/bytes.ts";
import { ERROR } from "../../src/kafka/errors.ts";
import { int16, int32, sized, text } from "./frames.js";
import { openWire } from "./kafka.js";

const ERROR_NAMES = new Map(Object.entries(ERROR).map(([name, code]) => [code, name]));

/** The names of the errors anywhere in an answer. */
export const errorsIn = (answer) => [
  ...new Set(
    Array.from(JSON.stringify(answer).matchAll(/rrorCode":(-?[1-9]\d*)/g), ([, code]) => ERROR_NAMES.get(+code)),
  ),
];

/** `ask` sends a request, by default in its newest version. It gives undefined if the connection is closed instead. */
export async function newClient(port, { clientId = "test", key } = {}) {
  const wire = await openWire(port);
  async function ask(name, request, asked) {
    const api = APIS.find((one) => one.name === name);
    const version = asked ?? api.versions[1];
    const dialect = { version, flexible: version >= api.flexibleFrom };
    const writer = Object.assign(new FrameWriter(), dialect);
    writer.noTags();
    api.request.write(writer, request ?? {});
    wire.send(sized(int16(api.key), int16(version), int32(1), text(clientId), ...writer.finish()));
    const frame = await wire.next();
    if (!frame) return undefined;
    const reader = Object.assign(new FrameReader(frame.subarray(4)), dialect);
    if (name !== "ApiVersions") reader.skipTags();
    return api.response.read(reader);
  }
  async function logIn(mechanism, message) {
    const chosen = await ask("SaslHandshake", { mechanism });
    return chosen.errorCode === 0 ? ask("SaslAuthenticate", { token: Buffer.from(message) }) : chosen;
  }
  if (key) await logIn("PLAIN", `\0\0${key}`);
  return { ask, logIn, close: () => wire.socket.destroy() };
}
