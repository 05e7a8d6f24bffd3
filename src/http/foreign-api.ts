import type { Requester } from "../auth/required-permissions.ts";
import { LISTING_BYTES } from "../base/answer-budget.ts";
import type { Api } from "./api.ts";
import { type ApiContext, nodeSideOf } from "./context.ts";
import { noteOperation } from "./request-id-and-metrics.ts";

export interface ForeignRequest extends Requester {
  context: ApiContext;
  /** Undefined unless the method is POST or PUT. */
  body: unknown;
}

/** Declares a route that is not in the OpenAPI document, and whose query may have anything. Any caller must have a key. */
export function foreignRoute(
  api: Api,
  [method, path, operation]: readonly [method: "get" | "post" | "put" | "delete", path: string, operation: string],
  handle: (request: ForeignRequest) => Promise<Response>,
): void {
  api.app.on(method, path, async (context: ApiContext) => {
    noteOperation(context, operation);
    const reservation = nodeSideOf(context).outgoing?.reservation;
    if (reservation && operation.startsWith("list"))
      await api.withAbortSignal(context, (signal) => reservation.acquire(LISTING_BYTES, signal));
    const answer = async (body: unknown): Promise<Response> => {
      const grants = await api.authentication.authenticate(context);
      return handle({ context, body, grants, arrivalMs: context.get("arrivalMs") as number });
    };
    return method === "post" || method === "put" ? api.withJsonBody(context, answer) : answer(undefined);
  });
}
