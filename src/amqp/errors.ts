import { BucketlogError, type ErrorCode } from "../base/errors.ts";

/** An error with the condition that the client is told. */
export class AmqpError extends Error {
  constructor(
    readonly condition: string,
    message: string,
  ) {
    super(message);
  }
}

export function undecodable(problem: string): AmqpError {
  return new AmqpError("amqp:decode-error", `The bytes are malformed: ${problem}.`);
}

export function notAllowed(problem: string): AmqpError {
  return new AmqpError("amqp:not-allowed", `${problem}.`);
}

/** `feature` is plural. */
export function notSupported(feature: string, remedy = ""): AmqpError {
  return new AmqpError("amqp:not-implemented", `${feature} are not supported.${remedy && ` ${remedy}`}`);
}

export function overLimit(problem: string): AmqpError {
  return new AmqpError("amqp:resource-limit-exceeded", `${problem}.`);
}

const CONDITIONS: Partial<Record<ErrorCode, string>> = {
  unauthenticated: "amqp:unauthorized-access",
  forbidden: "amqp:unauthorized-access",
  topic_not_found: "amqp:not-found",
  queue_not_found: "amqp:not-found",
  invalid_request: "amqp:invalid-field",
  too_large: "amqp:link:message-size-exceeded",
  overloaded: "amqp:resource-limit-exceeded",
};

export function conditionOf(error: unknown): string {
  if (error instanceof AmqpError) return error.condition;
  return (error instanceof BucketlogError ? CONDITIONS[error.code] : undefined) ?? "amqp:internal-error";
}
