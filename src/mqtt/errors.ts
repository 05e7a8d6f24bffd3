import { BucketlogError, type ErrorCode } from "../base/errors.ts";

/** MQTT 5's reason codes, as far as they are used. */
export const REASON = {
  success: 0x00,
  disconnectWithWill: 0x04,
  noSubscriptionExisted: 0x11,
  unspecified: 0x80,
  malformedPacket: 0x81,
  protocolError: 0x82,
  unsupportedVersion: 0x84,
  invalidClientId: 0x85,
  badPassword: 0x86,
  notAuthorized: 0x87,
  serverUnavailable: 0x88,
  serverBusy: 0x89,
  serverShuttingDown: 0x8b,
  badAuthenticationMethod: 0x8c,
  keepAliveTimeout: 0x8d,
  sessionTakenOver: 0x8e,
  invalidFilter: 0x8f,
  invalidName: 0x90,
  packetIdNotFound: 0x92,
  invalidTopicAlias: 0x94,
  packetTooLarge: 0x95,
  quotaExceeded: 0x97,
  invalidPayload: 0x99,
} as const;

export type Reason = keyof typeof REASON;

/** Ends a connection, with a reason that an MQTT 5 client is told. */
export class MqttError extends Error {
  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    super(message);
  }
}

export function malformed(problem: string): MqttError {
  return new MqttError("malformedPacket", `A packet is malformed: ${problem}.`);
}

export function protocolError(problem: string): MqttError {
  return new MqttError("protocolError", `${problem}.`);
}

const REFUSALS: Partial<Record<ErrorCode, Reason>> = {
  unauthenticated: "notAuthorized",
  forbidden: "notAuthorized",
  invalid_request: "invalidPayload",
  too_large: "quotaExceeded",
};

/** For a message that was refused, or a connection that must be closed. */
export function reasonOf(error: unknown): Reason {
  if (error instanceof MqttError) return error.reason;
  if (!(error instanceof BucketlogError)) return "unspecified";
  return REFUSALS[error.code] ?? (error.retriable || error.code === "outcome_unknown" ? "serverBusy" : "unspecified");
}

export function connectReasonOf(error: unknown): Reason {
  if (error instanceof BucketlogError && error.code === "unauthenticated" && error.fields.reason !== "missing")
    return "badPassword";
  const reason = reasonOf(error);
  return reason === "serverBusy" || reason === "serverShuttingDown" || reason === "sessionTakenOver"
    ? "serverUnavailable"
    : reason;
}

/** CONNACK's return codes in MQTT 3.1.1. For a broken packet there is none, and the connection is only closed. */
export const RETURN_CODES: Partial<Record<Reason, number>> = {
  success: 0,
  unsupportedVersion: 1,
  invalidClientId: 2,
  serverUnavailable: 3,
  unspecified: 3,
  badPassword: 4,
  notAuthorized: 5,
  invalidPayload: 5,
  quotaExceeded: 5,
};
