import type { Grants } from "../auth/permissions.ts";
import type { Reservation } from "../base/answer-budget.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { Brokers } from "./brokers.ts";
import type { FrameReader, FrameWriter } from "./codec/bytes.ts";
import { type Fields, type Read, struct, type Type, type Written } from "./codec/types.ts";
import type { FetchPositions } from "./fetch-positions.ts";
import type { GroupFrontEnds } from "./group-front-ends.ts";
import type { KafkaLimits } from "./limits.ts";
import type { Login } from "./sasl/login.ts";
import type { ZoneSubnet } from "./zones.ts";

/** The context that a handler gets with each request. */
export interface Call {
  version: number;
  /** When the request reached this machine, by its own clock. After a stall, it is when the stall began. */
  arrivalMs: number;
  clientId: string;
  /** A slash and the client's address, as Kafka shows it. */
  clientHost: string;
  /** State that handlers keep for the life of the connection. */
  peer: { softwareName?: string; connectionId?: string };
  positions: FetchPositions;

  bucketlog: Bucketlog;
  groups: GroupFrontEnds;
  brokers: Brokers;
  listener: KafkaLimits & { usesTls: boolean };
  zoneSubnets?: readonly ZoneSubnet[];
  login: Login;
  grants: Grants;
  apis: readonly Api[];
  /** The response's share of the memory budget. Pass it to anything that reads records. The connection releases it. */
  reservation: Reservation;
  /** Aborts when the connection closes or the server begins to stop. Waits must end then. */
  signal: AbortSignal;
  /** Lets the connection's next request begin before this one has ended. Otherwise requests run one at a time. */
  letNextBegin: () => void;
}

const MAX_CLIENT_ID_LENGTH = 200;

/** What a group stores of where a member's requests come from. */
export function clientOf({ clientId, clientHost }: Call): Pick<Call, "clientId" | "clientHost"> {
  return { clientId: clientId.slice(0, MAX_CLIENT_ID_LENGTH), clientHost };
}

interface Identity {
  key: number;
  name: string;
  /** The lowest and highest versions that are advertised. */
  versions: readonly [number, number];
  flexibleFrom: number;
  /** May be called before the connection has authenticated. */
  isPublic?: boolean;
  /** It is not advertised below this format level, since some clients use whatever is. */
  level?: number;
}

export interface Api extends Identity {
  request: Type<unknown, never>;
  response: Type<unknown, never>;
  /** Throws `MalformedFrame`. The returned function runs the handler, and says whether it wrote a response. */
  decode(reader: FrameReader): (call: Call, writer: FrameWriter) => Promise<boolean>;
}

/** Declares one API's request, response and handler. If the handler returns undefined, no response is sent. */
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
    request: requestType,
    response: responseType,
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
