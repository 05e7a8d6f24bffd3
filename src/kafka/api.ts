import type { Grants } from "../auth/permissions.ts";
import type { Reservation } from "../base/answer-budget.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { Brokers } from "./brokers.ts";
import type { FrameReader, FrameWriter } from "./codec/bytes.ts";
import { type Fields, type Read, struct, type Written } from "./codec/types.ts";
import type { FetchPositions } from "./fetch-positions.ts";
import type { Login } from "./sasl/login.ts";

/** What a handler knows beside its request. */
export interface Call {
  version: number;
  /** When the request reached this machine, by its own clock. After a stall, it is when the stall began. */
  arrivalMs: number;
  clientId: string;
  clientHost: string;
  /** What handlers remember of the connection. */
  peer: { softwareName?: string; connectionId?: string };
  positions: FetchPositions;

  bucketlog: Bucketlog;
  brokers: Brokers;
  login: Login;
  grants: Grants;
  apis: readonly Api[];
  /** Whatever reads records for the answer must be given this. The connection gives it back. */
  reservation: Reservation;
  /** Aborts when the connection closes or the server begins to stop. Waits must end then. */
  signal: AbortSignal;
  /** A connection's requests take effect in order, so the next begins when this one has ended, or has called this. */
  letNextBegin: () => void;
}

interface Identity {
  key: number;
  name: string;
  /** The first and the last that are advertised. */
  versions: readonly [number, number];
  flexibleFrom: number;
  /** May be called before the connection has authenticated. */
  isPublic?: boolean;
}

export interface Api extends Identity {
  /** Throws `MalformedFrame`. The function that it gives does the work, and says whether it has written an answer. */
  decode(reader: FrameReader): (call: Call, writer: FrameWriter) => Promise<boolean>;
}

/** One API's messages and its handler. A handler that gives undefined sends no answer. */
export function defineApi<Request extends Fields, Response extends Fields>(
  { request, response, ...identity }: Identity & { request: Request; response: Response },
  handle: (
    request: Read<Request>,
    call: Call,
  ) => Written<NoInfer<Response>> | Promise<Written<NoInfer<Response>> | undefined>,
): Api {
  const [requestType, responseType] = [struct(request), struct(response)];
  return {
    ...identity,
    decode(reader) {
      const decoded = requestType.read(reader);
      return async (call, writer) => {
        const answer = await handle(decoded, call);
        if (answer) responseType.write(writer, answer);
        return answer !== undefined;
      };
    },
  };
}
