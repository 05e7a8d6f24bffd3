import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { OFFLINE_AWS_ENV } from "../support/aws-env.js";
import { tool } from "./synthesis.js";

/** A function's instances on Node 24. Each takes one event at a time, and is frozen with SIGSTOP in between. */
export class Instances {
  log = "";
  /** What was still running when a handler returned. */
  leftRunning = [];
  #idle = [];
  #all = [];

  /** `definition` is the function's resource, and `endpoints` the only variables that it does not give. */
  constructor(synthesis, definition, endpoints, count = 1) {
    const [file, name] = definition.Handler.split(".");
    const env = { ...OFFLINE_AWS_ENV, ...definition.Environment.Variables, ...endpoints };
    Object.assign(this, {
      definition,
      env,
      count,
      args: [join(synthesis.assetAt(definition.Code.S3Key), `${file}.mjs`), name],
    });
  }

  get started() {
    return this.#all.length;
  }

  /** Gives `{ result }` or `{ error }`. Instances take turns, and another is started when all are busy. */
  async invoke(event, timeoutMs = 1000 * this.definition.Timeout) {
    const child = (this.#all.length >= this.count && this.#idle.shift()) || (await this.#start());
    if (!child.connected)
      throw new Error(`An instance has ended with ${child.signalCode ?? child.exitCode}: ${this.log.slice(-3000)}`);
    child.kill("SIGCONT");
    child.send({ event, timeoutMs });
    const [{ running, version, ...outcome }] = await once(child, "message", { signal: AbortSignal.timeout(timeoutMs) });
    child.kill("SIGSTOP");
    if (!version.startsWith("v24.")) throw new Error(`The function ran on Node ${version}`);
    this.leftRunning.push(...running);
    this.#idle.push(child);
    return outcome;
  }

  async #start() {
    const options = { execPath: tool("node24/bin/node"), execArgv: [], env: this.env, silent: true };
    const child = fork(join(import.meta.dirname, "instance-main.js"), this.args, options);
    this.#all.push(child);
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (this.log += chunk));
    await Promise.race([once(child, "message"), once(child, "close").then(() => Promise.reject(new Error(this.log)))]);
    return child;
  }

  stop() {
    for (const child of this.#all.splice(0)) child.kill("SIGKILL");
    this.#idle = [];
  }
}

const MAX_PAYLOAD_BYTES = 6_291_456;

export function functionUrlEvent(url, { method = "GET", headers, body }) {
  const { pathname, search } = new URL(url, "https://example.invalid");
  const fields = Object.fromEntries(new Headers(headers));
  if (body !== undefined) fields["content-length"] ??= String(Buffer.byteLength(body));
  // AWS documents that a body is base64 "if the content type of the request is binary". Its encoding has no say.
  const isBase64Encoded = !/^(?:text\/|application\/(?:json|xml|javascript)\s*(?:;|$))/i.test(
    fields["content-type"] ?? "",
  );
  return {
    version: "2.0",
    routeKey: "$default",
    rawPath: pathname,
    rawQueryString: search.slice(1),
    headers: { host: "abc.lambda-url.us-east-1.on.aws", ...fields },
    requestContext: { domainName: "abc.lambda-url.us-east-1.on.aws", http: { method, path: pathname } },
    ...(body !== undefined && {
      body: Buffer.from(body).toString(isBase64Encoded ? "base64" : "utf8"),
      isBase64Encoded,
    }),
  };
}

/** A `fetch` that reaches the instances as a function URL does, with Lambda's limits on size. */
export function functionUrl(instances, timeoutMs) {
  return async (url, init) => {
    const event = functionUrlEvent(url, init);
    if (Buffer.byteLength(JSON.stringify(event)) > MAX_PAYLOAD_BYTES)
      return Response.json({ Message: "Too large" }, { status: 413 });
    const { result, error } = await instances.invoke(event, timeoutMs);
    if (error || Buffer.byteLength(JSON.stringify(result)) > MAX_PAYLOAD_BYTES)
      return new Response("Internal Server Error", { status: 502 });
    const body = Buffer.from(result.body, result.isBase64Encoded ? "base64" : "utf8");
    return new Response(body.length > 0 ? body : null, { status: result.statusCode, headers: result.headers });
  };
}
