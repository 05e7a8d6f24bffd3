import { type OpenAPIHono, type RouteConfig, z } from "@hono/zod-openapi";
import { type Access, Grants, type Resource } from "../auth/permissions.ts";
import { UsedGrants } from "../auth/used-grants.ts";
import { LISTING_BYTES, type Reservation } from "../base/answer-budget.ts";
import { ByteBudget } from "../base/byte-budget.ts";
import { BucketlogError, invalid } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { AnswerRecords } from "./answer-records.ts";
import type { Authentication } from "./authentication.ts";
import { type ApiContext, nodeSideOf } from "./context.ts";
import { JSON_LINES_TYPE, parseBody } from "./parse-body.ts";
import type { FunctionPlatform } from "./function-platform.ts";
import { type Problem, problemResponse, problemSchema, toProblem } from "./error-responses.ts";
import { BodyReader } from "./body-reader.ts";
import { noteOperation, requestIdOf } from "./request-id-and-metrics.ts";
import { type Encoding, usesSchemas } from "./request-schemas.ts";
import { validate } from "./validate.ts";

const MAX_LOGGED_NAME = 255;
const NO_FIELDS = z.strictObject({});
const NO_GRANTS = new Grants([]);
/** These operations' responses grow with what they list, so they reserve memory before they begin. */
const LISTINGS = /^(?:list|describe)/;

interface RouteSpec<Params extends z.ZodObject, Query extends z.ZodObject, Body extends z.ZodType> {
  method: "get" | "post" | "put" | "patch" | "delete";
  /** With parameters in braces. */
  path: string;
  operationId: string;
  summary: string;
  /** The required permission, on the resource in the path, or on any if the path has none. Handlers may check more. */
  needs: "nothing" | "a key" | readonly [Access | "any", Resource];
  params?: Params;
  query?: Query;
  /** Only for the OpenAPI document. The handler reads the headers itself. */
  headers?: z.ZodObject;
  body?: Body;
  /** For a body of records: the schema of one record, which is also one line of JSON Lines. */
  record?: z.ZodType;
  /** For any other body that has records in it. */
  carriesRecords?: true;
  responses: Record<number, { description: string; schema?: z.ZodType; type?: string }>;
}

interface Input<Params, Query, Body> {
  params: Params;
  query: Query;
  body: Body;
  bodyBytes: number;
  /** When the request reached this machine, by its own clock. After a stall, it is when the stall began. */
  arrivalMs: number;
  /** The response's share of the memory budget. Pass it to anything that reads records for the response. */
  reservation: Reservation;
  grants: Grants;
  /** Call after a wait, before sending records. It throws if the caller may no longer do what `grants` allowed. */
  confirmAccess: () => Promise<void>;
  context: ApiContext;
}

/**
 * Declares routes. One set of schemas validates a request and describes it in the OpenAPI document. Hono's own
 * validators are not used, since they parse payloads, require a content type and have no size limits.
 */
export class Api {
  private readonly bodyBudget: ByteBudget;
  private readonly methodsByPath = new Map<string, string[]>();

  constructor(
    readonly app: OpenAPIHono,
    readonly bucketlog: Bucketlog,
    maxBufferedBytes: number,
    /** Aborts when the process begins to stop. */
    readonly stopping: AbortSignal,
    readonly authentication: Authentication,
    readonly platform: FunctionPlatform,
  ) {
    this.bodyBudget = new ByteBudget(maxBufferedBytes);
  }

  route<Params extends z.ZodObject, Query extends z.ZodObject, Body extends z.ZodType>(
    spec: RouteSpec<Params, Query, Body>,
    handle: (input: Input<z.output<Params>, z.output<Query>, z.output<Body>>) => Response | Promise<Response>,
  ): void {
    this.app.openAPIRegistry.registerPath(describe(spec));
    const path = spec.path.replaceAll(/\{(\w+)\}/g, ":$1");
    this.methodsByPath.set(path, [...(this.methodsByPath.get(path) ?? []), spec.method.toUpperCase()]);

    const { needs } = spec;
    if (needs === "nothing") this.authentication.publicPaths.add(path);

    const answer = async (context: ApiContext, reservation: Reservation): Promise<Response> => {
      const checked = (granted: Grants): UsedGrants => {
        const used = new UsedGrants(granted);
        if (typeof needs !== "string") used.require(...needs, context.req.param(needs[1]));
        return used;
      };
      noteOperation(
        context,
        spec.operationId,
        typeof needs === "string" ? undefined : context.req.param(needs[1])?.slice(0, MAX_LOGGED_NAME),
      );
      const arrivalMs = context.get("arrivalMs") as number;
      let grants = checked((context.get("grants") as Grants | undefined) ?? NO_GRANTS);

      const params = validate(spec.params ?? NO_FIELDS, context.req.param(), "path") as z.output<Params>;
      const query = validate(spec.query ?? NO_FIELDS, readQuery(context), "query") as z.output<Query>;
      const confirmAccess = async (): Promise<void> => grants.confirm(await this.authentication.authenticate(context));
      const input = { params, query, arrivalMs, reservation, confirmAccess, context };
      if (LISTINGS.test(spec.operationId))
        await this.withAbortSignal(context, (signal) => reservation.acquire(LISTING_BYTES, signal));
      if (!spec.body) return handle({ ...input, body: undefined as z.output<Body>, bodyBytes: 0, grants });

      const reader = new BodyReader(this.bodyBudget);
      let lines: number[] | undefined;
      try {
        const bytes = await reader.read(context);
        // Authenticate again: a body can take a minute to arrive, and a revocation must take effect sooner.
        grants = checked(await this.authentication.authenticate(context));

        const parsed = parseBody(
          bytes,
          context.req.header("content-type"),
          spec.record !== undefined,
          spec.carriesRecords,
        );
        lines = parsed.lines;
        const body = validate(spec.body, parsed.value, "body");
        return await handle({ ...input, body, bodyBytes: bytes.length, grants });
      } catch (error) {
        throw lines ? withLineNumber(error, lines) : error;
      } finally {
        reader.release();
      }
    };
    this.app.on(spec.method, path, (context: ApiContext) => {
      const untilSent = nodeSideOf(context).outgoing?.reservation;
      if (untilSent) return answer(context, untilSent);
      // Without a socket, as on Lambda, the response's memory is released as soon as it is returned.
      const reservation = this.bucketlog.answerBudget.newReservation();
      return answer(context, reservation).finally(() => reservation.release());
    });
  }

  problemOf(error: unknown, context: ApiContext): Problem {
    return toProblem(error, this.bucketlog.context.observer, requestIdOf(context));
  }

  /** Whether a route that has been declared so far takes this request. */
  hasRoute(method: string, path: string): boolean {
    const parts = path.split("/");
    const matches = (pattern: string[]): boolean =>
      pattern.length === parts.length &&
      pattern.every((part, index) => (part.startsWith(":") ? parts[index] !== "" : parts[index] === part));
    return [...this.methodsByPath].some(
      ([pattern, methods]) => methods.includes(method) && matches(pattern.split("/")),
    );
  }

  /** Call once every route has been declared. */
  refuseOtherMethods(): void {
    for (const [path, methods] of this.methodsByPath) {
      this.app.all(path, (context) => {
        const detail = `This route takes ${methods.join(", ")}, and not ${quote(context.req.method)}.`;
        const problem = this.problemOf(new BucketlogError("method_not_allowed", detail), context);
        return problemResponse(problem, { allow: methods.join(", ") });
      });
    }
  }

  async answerRecords(encoding: Encoding, reservation: Reservation): Promise<AnswerRecords> {
    const values = usesSchemas(encoding) ? (await this.bucketlog.schemas()).newValueReader() : undefined;
    return new AnswerRecords(encoding, reservation, this.platform.maxRecordsJsonBytes, values);
  }

  /** For a route that is not declared with `route`. */
  async withJsonBody(context: ApiContext, handle: (body: unknown) => Promise<Response>): Promise<Response> {
    const reader = new BodyReader(this.bodyBudget);
    try {
      return await handle(parseBody(await reader.read(context), undefined, false).value);
    } finally {
      reader.release();
    }
  }

  /** Runs `wait` with a signal that aborts if the caller disconnects, the process is stopping, or time runs out. */
  async withAbortSignal<Result>(context: ApiContext, wait: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    // `AbortSignal.any` would leak: on Node 20, the long-lived signal keeps every signal that was derived from it.
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const sources = [this.stopping, context.req.raw.signal];
    for (const source of sources) source.addEventListener("abort", abort);
    if (sources.some((source) => source.aborted)) abort();
    const leftMs = this.platform.waitLeftMs?.(context);
    const timer = leftMs === undefined ? undefined : setTimeout(abort, leftMs);
    try {
      return await wait(controller.signal);
    } finally {
      clearTimeout(timer);
      for (const source of sources) source.removeEventListener("abort", abort);
    }
  }
}

function readQuery(context: ApiContext): Record<string, string | undefined> {
  const entries = Object.entries(context.req.queries()).map(([name, values]) => {
    if (values.length > 1) throw invalid("query", `${quote(name)} is given more than once.`);
    return [name, values[0]] as const;
  });
  return Object.fromEntries(entries);
}

function withLineNumber(error: unknown, lines: number[]): unknown {
  if (!(error instanceof BucketlogError)) return error;
  const line = lines[Number(/^records\[(\d+)\]/.exec(String(error.fields.field))?.[1])];
  if (line === undefined) return error;
  return new BucketlogError(error.code, `Line ${line}, ${error.message}`, { fields: { ...error.fields, line } });
}

function describe(spec: RouteSpec<z.ZodObject, z.ZodObject, z.ZodType>): RouteConfig {
  const { method, path, operationId, summary, needs, params, query, headers, body, record } = spec;
  const content = { "application/json": { schema: body }, ...(record && { [JSON_LINES_TYPE]: { schema: record } }) };
  const responses: RouteConfig["responses"] = {
    default: { description: "An error.", content: { "application/problem+json": { schema: problemSchema } } },
  };
  for (const [status, { description, schema, type = "application/json" }] of Object.entries(spec.responses)) {
    responses[status] = { description, ...(schema && { content: { [type]: { schema } } }) };
  }
  const request = { params, query, headers, ...(body && { body: { required: true, content } }) };
  const security: RouteConfig["security"] = needs === "nothing" ? [] : [{ bearer: [] }, { apiKey: [] }];
  const description = typeof needs === "string" ? undefined : `Needs ${needs[0]} permission on the ${needs[1]}.`;
  return { method, path, operationId, summary, description, security, request, responses };
}
