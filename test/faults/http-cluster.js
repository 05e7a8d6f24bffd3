import { setTimeout as delay } from "node:timers/promises";
import { apiAt } from "../support/api.js";

const CLIENT_TIMEOUT_MS = 2500;

const onGroup =
  (method, action = "") =>
  (group, body) => ({
    call: [method, `/v1/groups/${group}${action}`, action ? body : undefined],
    valueOf: (answer) => answer ?? {},
  });

/** Each gives the request to make, and what of a good answer the workloads want. A record's id travels in a header. */
const OPERATIONS = {
  produce: ({ topic, records, partitioner, idempotencyKey, expectedOffset, producer, epoch, sequence, partition }) => ({
    call: [
      "POST",
      `/v1/topics/${topic}/records?partitioner=${partitioner}`,
      {
        records: records.map(({ id, ...record }) => ({
          ...record,
          sentMs: undefined,
          headers: [{ key: id, value: null }],
        })),
        expectedOffset,
        producer: producer && { id: producer, epoch, sequences: { [partition]: sequence } },
      },
      idempotencyKey && { "idempotency-key": idempotencyKey },
    ],
    valueOf: ({ results }) => results,
  }),
  fetch: ({ topic, partition, from, waitMs, maxRecords }) => {
    const query = new URLSearchParams({ ...(typeof from === "object" ? from : { offset: from }), waitMs, maxRecords });
    return {
      call: ["GET", `/v1/topics/${topic}/partitions/${partition}/records?${query}`],
      valueOf: (page) => ({
        ...page,
        topicId: topic,
        records: page.records.map((record) => ({ ...record, id: record.headers[0].key })),
      }),
    };
  },
  poll: (group, body) => ({
    call: ["POST", `/v1/groups/${group}/poll`, body],
    valueOf: (answer) => ({
      ...answer,
      records: answer.records.map((record) => ({ ...record, id: record.headers[0].key })),
    }),
  }),
  commit: onGroup("POST", "/commit"),
  heartbeat: onGroup("POST", "/heartbeat"),
  leave: onGroup("POST", "/leave"),
  resetGroup: onGroup("POST", "/reset"),
  describeGroup: onGroup("GET"),
  deleteGroup: onGroup("DELETE"),
  newProducerId: () => ({ call: ["POST", "/v1/producers"], valueOf: ({ id }) => id }),
  addPartitions: (name, partitions) => ({
    call: ["PATCH", `/v1/topics/${name}`, { partitions }],
    valueOf: (topic) => topic,
  }),
  deleteRecords: (name, partition, before) => ({
    call: ["DELETE", `/v1/topics/${name}/partitions/${partition}/records?before=${before}`],
    valueOf: ({ earliest }) => earliest,
  }),
};

/** Real servers, as the workloads call them. No topic is replaced here, so a name can stand for an id. */
export class HttpCluster {
  isStormy = true;
  #pending = new Set();

  constructor(servers, dice) {
    Object.assign(this, { servers, dice });
  }

  send(operation, ...args) {
    const { call, valueOf } = OPERATIONS[operation](...args);
    const done = apiAt(this.dice.pick(this.servers).url)
      .call(...call)
      .then(
        ({ status, body }) => (status < 300 ? { value: valueOf(body) } : { error: body }),
        (error) => ({
          error: {
            code: error.cause?.code === "ECONNREFUSED" ? "unreachable" : "outcome_unknown",
            detail: error.message,
          },
        }),
      );
    this.#pending.add(done);
    void done.then(() => this.#pending.delete(done));
    return { done, gaveUp: this.isStormy ? delay(CLIENT_TIMEOUT_MS) : done };
  }

  watchTopic(name) {
    return () => [name];
  }

  async settle() {
    await Promise.all(this.#pending);
  }
}
