// The schema registry and the Iceberg catalog follow other projects' specifications, errors included.
import type { Problem } from "./error-responses.ts";

export const REGISTRY_PATH = "/registry";
export const CATALOG_PATH = "/iceberg";
export const REGISTRY_TYPE = "application/vnd.schemaregistry.v1+json";

/** What Iceberg's clients take each status for. */
const CATALOG_ERROR_TYPES: Partial<Record<number, string>> = {
  400: "BadRequestException",
  401: "NotAuthorizedException",
  403: "ForbiddenException",
  404: "NoSuchTableException",
  405: "UnsupportedOperationException",
  503: "ServiceUnavailableException",
};

export function isUnder(prefix: string, path: string): boolean {
  return path === prefix || path.startsWith(`${prefix}/`);
}

/** Undefined for a path of Bucketlog's own API. An error may have the registry's `number` or the catalog's `type`. */
export function foreignErrorResponse(path: string, { status, detail: message, retriable }: Problem, error: unknown) {
  const { number, type } = error as { number?: number; type?: string };
  const headers = { ...(retriable && { "retry-after": "1" }) };
  if (isUnder(CATALOG_PATH, path)) {
    const body = {
      error: { message, type: type ?? CATALOG_ERROR_TYPES[status] ?? "InternalServerError", code: status },
    };
    return Response.json(body, { status, headers });
  }
  if (!isUnder(REGISTRY_PATH, path)) return undefined;
  const errorCode = number ?? (status === 403 ? 40301 : status >= 500 ? 100 * status + 1 : status);
  return new Response(JSON.stringify({ error_code: errorCode, message }), {
    status: Number(`${errorCode}`.slice(0, 3)),
    headers: {
      ...headers,
      "content-type": REGISTRY_TYPE,
      ...(status === 401 && { "www-authenticate": 'Basic realm="registry"' }),
    },
  });
}
