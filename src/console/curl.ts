import { escapeControls } from "../base/text.ts";
import { Admin } from "../client/admin.ts";
import { type Call, Transport } from "../client/transport.ts";
import { type Api, serverUrl } from "./session.ts";

/** Sends nothing, and never answers. */
class RecordingTransport extends Transport {
  constructor(private readonly onCall: (call: Call) => void) {
    super({ url: serverUrl() });
  }

  override send<Answer>(call: Call): Promise<Answer> {
    this.onCall(call);
    return new Promise(() => undefined);
  }
}

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The shell command for the first request that `send` makes. It names a variable for the key, and never the key. */
export async function curlOf(send: (api: Api) => Promise<unknown>, hasKey: boolean): Promise<string> {
  const {
    method,
    path,
    query = {},
    headers = {},
    body,
  } = await new Promise<Call>((resolve, reject) => {
    const transport = new RecordingTransport(resolve);
    send({ transport, admin: new Admin(transport) }).catch(reject);
  });
  const url = new URL(`.${path}`, serverUrl());
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));
  return [
    `curl -X ${method} ${quoted(url.href)}`,
    ...(hasKey ? ['-H "authorization: Bearer $BUCKETLOG_KEY"'] : []),
    ...Object.entries(headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    // The body is JSON, in which these escapes mean the characters that they replace.
    ...(typeof body === "string" ? ["-H 'content-type: application/json'", `-d ${quoted(escapeControls(body))}`] : []),
  ].join(" ");
}
