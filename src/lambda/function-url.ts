import type { APIGatewayProxyEventV2, APIGatewayProxyStructuredResultV2, Context } from "aws-lambda";
import { lazily } from "../base/async.ts";
import { BucketlogError, invalid } from "../base/errors.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { systemRuntime } from "../base/system-runtime.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { problemResponse, toProblem } from "../http/error-responses.ts";
import { createRecordApp } from "../http/record-app.ts";
import { REQUEST_ID_HEADER } from "../http/request-id-and-metrics.ts";
import { MAX_ANSWER_BYTES, openApi } from "./api.ts";
import { functionLog } from "./environment.ts";

/** Long polls end this long before the deadline. A request stuck in storage is abandoned at the second reserve. */
const WAIT_RESERVE_MS = 5 * SECOND_MS;
const ANSWER_RESERVE_MS = SECOND_MS / 2;
/** Up to this size, a body fits as text however much of it has to be escaped. */
const MAX_TEXT_ANSWER_BYTES = 1_000_000;

type Invocation = Pick<Context, "getRemainingTimeInMillis" | "awsRequestId">;
/** Lambda fills in `authorizer` when the URL's auth type is `AWS_IAM`, after it has verified the signature. */
type UrlEvent = APIGatewayProxyEventV2 & {
  requestContext: { authorizer?: { iam?: { userArn?: string } | null } | null };
};
type Handler = (event: UrlEvent, invocation: Invocation) => Promise<APIGatewayProxyStructuredResultV2>;

/** What the app is given beside the request. */
interface Bindings {
  invocation: Invocation;
  address: string;
  callerArn: string | undefined;
}

/**
 * The HTTP API behind a function URL, with buffered answers. Hono's own adapter is not used: it rewrites or drops some
 * headers, and knows nothing of deadlines, size limits or work that must end before the process is frozen.
 */
export function functionUrlHandler(): Handler {
  const open = lazily(async () => {
    const { bucketlog, options } = await openApi({
      buffersAnswers: true,
      addressOf: (context) => (context.env as Bindings).address,
      waitLeftMs: (context) => timeLeftMs((context.env as Bindings).invocation, WAIT_RESERVE_MS),
      ...(process.env.BUCKETLOG_IAM_AUTH === "true" && {
        callerArnOf: (context) => (context.env as Bindings).callerArn,
      }),
    });
    const forRecords = createRecordApp(bucketlog, options);
    const whole = lazily(async () => (await import("../http/app.ts")).createApp(bucketlog, options));
    const appFor = async ({ method, url }: Request) =>
      forRecords.hasRoute(method, new URL(url).pathname) ? forRecords.app : whole();
    return { appFor, background: bucketlog.context.background };
  });

  return async (event, invocation) => {
    const limit = new TimeLimit(systemRuntime, timeLeftMs(invocation, ANSWER_RESERVE_MS));
    const headers = { [REQUEST_ID_HEADER]: invocation.awsRequestId, ...event.headers };
    let result: APIGatewayProxyStructuredResultV2 | undefined;
    const answer = async (): Promise<void> => {
      const { appFor, background } = await open();
      try {
        const request = toRequest({ ...event, headers });
        const bindings: Bindings = {
          invocation,
          address: event.requestContext.http.sourceIp,
          callerArn: event.requestContext.authorizer?.iam?.userArn,
        };
        result = await toResult(await (await appFor(request)).fetch(request, bindings));
      } finally {
        await background.drain();
      }
    };
    try {
      await Promise.race([answer(), limit.ended]);
      return result ?? (await refuse(outOfTime(event)));
    } catch (error) {
      return await refuse(error);
    } finally {
      limit.end();
    }
  };
}

function timeLeftMs(invocation: Invocation, reserveMs: number): number {
  const leftMs = invocation.getRemainingTimeInMillis();
  return leftMs - Math.min(reserveMs, (leftMs * reserveMs) / (2 * WAIT_RESERVE_MS));
}

function toRequest({
  rawPath,
  rawQueryString,
  headers,
  body,
  isBase64Encoded,
  requestContext,
}: APIGatewayProxyEventV2): Request {
  try {
    const { method } = requestContext.http;
    // HTTP headers are bytes. Re-encode them, so that a non-ASCII value means the same here as on a server.
    const fields = Object.entries(headers).map(([name, value = ""]): [string, string] => [
      name,
      Buffer.from(value).toString("latin1"),
    ]);
    return new Request(`https://function${rawPath}${rawQueryString ? `?${rawQueryString}` : ""}`, {
      method,
      headers: fields,
      body:
        body && method !== "GET" && method !== "HEAD" ? Buffer.from(body, isBase64Encoded ? "base64" : "utf8") : null,
    });
  } catch {
    // The cause could repeat a header, and so a key.
    throw invalid("request", "it is not a function URL's event, or has a method or a header that is not valid.");
  }
}

async function toResult(response: Response): Promise<APIGatewayProxyStructuredResultV2> {
  const bytes = Buffer.from(await response.arrayBuffer());
  if (bytes.length > MAX_ANSWER_BYTES) {
    throw new BucketlogError(
      "too_large",
      `The answer takes ${bytes.length} bytes, which is more than a function can return. Ask for less.`,
    );
  }
  const isBase64Encoded = bytes.length > MAX_TEXT_ANSWER_BYTES;
  const body = bytes.toString(isBase64Encoded ? "base64" : "utf8");
  return { statusCode: response.status, headers: Object.fromEntries(response.headers), body, isBase64Encoded };
}

function refuse(error: unknown): Promise<APIGatewayProxyStructuredResultV2> {
  return toResult(problemResponse(toProblem(error, functionLog)));
}

function outOfTime({ requestContext, headers }: APIGatewayProxyEventV2): BucketlogError {
  const cause = "Storage did not answer before the function's time was up.";
  if (requestContext.http.method === "GET")
    return new BucketlogError("storage_unavailable", `${cause} Try again shortly.`);
  const retriable =
    "idempotency-key" in headers ||
    /^\/v1\/(?:groups\/[^/]+\/(?:poll|commit|heartbeat|leave)|queues\/[^/]+\/\w+)$/.test(requestContext.http.path);
  return new BucketlogError("outcome_unknown", `${cause} The request may or may not take effect.`, { retriable });
}
