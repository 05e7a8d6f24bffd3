import type { ApiContext } from "./context.ts";

/** How a Lambda function differs from a server. A server sets none of these. */
export interface FunctionPlatform {
  /** How long from now a request may wait for records, and still be answered in time. */
  waitLeftMs?: (context: ApiContext) => number;
  /** Bounds the records of one answer, as JSON. */
  maxRecordsJsonBytes?: number;
  /** The process may freeze after responding, so `acks=0` waits for its commit, and any request for its checkpoints. */
  freezesWhenIdle?: boolean;
  /** A response is sent only when it is complete, so a tail ends as soon as it has records. */
  buffersAnswers?: boolean;
  /** The address that the request came from. */
  addressOf?: (context: ApiContext) => string | undefined;
  /** The ARN of the caller whose signature AWS has verified. It must not come from anything that a request can set. */
  callerArnOf?: (context: ApiContext) => string | undefined;
}
