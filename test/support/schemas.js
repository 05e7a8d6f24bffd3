import { parseSchema } from "../../src/schemas/parse-schema.ts";

export const field = (name, type, more) => ({ name, type, ...more });
export const record = (name, ...fields) => ({ type: "record", name, fields });
export const proto = (body) => `syntax = "proto3"; ${body}`;
const textOf = (schema) => (typeof schema === "string" ? schema : JSON.stringify(schema));

/** A schema with ways to use it on text. `dependencies` are by name. */
export async function parsed(type, schema, dependencies = {}) {
  const listed = Object.entries(dependencies).map(([name, one]) => ({ name, text: textOf(one) }));
  const own = await parseSchema(type, textOf(schema), listed);
  own.compile?.();
  const { codec } = own.select();
  const encode = (json) => codec.fromJson(Buffer.from(textOf(json)));
  return { own, codec, encode, roundTrip: (json) => codec.toJson(encode(json)) };
}

export async function problemsReading(type, reader, writer) {
  return (await parsed(type, reader)).own.problemsReading((await parsed(type, writer)).own);
}

/** What `work` finds wrong with a value, or undefined. */
export function reasonOf(work) {
  try {
    return void work();
  } catch (error) {
    if (error.reason === undefined) throw error;
    return error.reason;
  }
}

/** The registry of an API from `apiOver`. */
export function registryOf(api) {
  const call = (method, path, body) => api.call(method, `/registry${path}`, body);
  const send = (path, schema, fields) => call("POST", path, { schema: textOf(schema), ...fields });
  const pathOf = (subject) => `/subjects/${encodeURIComponent(subject)}`;
  const offer = (subject, schema, fields) => send(`${pathOf(subject)}/versions`, schema, fields);
  return {
    call,
    send,
    offer,
    get: async (path) => (await call("GET", path)).body,
    /** The answer's body, or its error's number. */
    outcome: (...request) => call(...request).then(({ body }) => body.error_code ?? body),
    /** Gives the id, and throws if it is refused. */
    async register(...registration) {
      const { status, body, text } = await offer(...registration);
      if (status !== 200) throw new Error(text);
      return body.id;
    },
  };
}

/** A value in the registry's wire format. */
export function framed(id, payload) {
  const start = Buffer.alloc(5);
  start.writeInt32BE(id, 1);
  return Buffer.concat([start, Buffer.from(payload)]);
}

/** `values` are JSON, as text or as objects. */
export function produceBySchema(api, topic, values, query = "", headers) {
  const body = `{"records":[${values.map((value) => `{"value":${textOf(value)}}`).join()}]}`;
  return api.post(`/v1/topics/${topic}/records?encoding=schema${query}`, body, headers);
}
