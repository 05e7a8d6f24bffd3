const UNANSWERED = { error: { code: "outcome_unknown", retriable: true } };

/** Sends Kafka clients' requests to any process. Some stall before anything is read, and the client gives up on those. */
export class Requests {
  #connections = 0;

  constructor(cluster) {
    Object.assign(this, { cluster, dice: cluster.dice, plan: cluster.plan });
  }

  pause(slowness = 1) {
    return this.cluster.time.sleep(slowness * this.plan.pauseMs * 2 * this.dice.random());
  }

  /** `client` keeps the id of its connection. `onAnswer` gets the answer however late it is. */
  async ask(client, operation, fields, onAnswer) {
    const { cluster } = this;
    const sentMs = cluster.nowMs();
    const stallMs = cluster.strikes("request_delayed") ? this.dice.between(100, 2500) : 0;
    const connectionId = (client.connectionId ??= `c${this.#connections++}`);
    const { done, gaveUp } = cluster.send(operation, "g", {
      ...fields,
      connectionId,
      stallMs,
      heldMs: () => cluster.nowMs() - sentMs,
    });
    if (onAnswer) void done.then(onAnswer);
    const answer =
      (await Promise.race([done, (stallMs > 0 ? this.pause(0.3) : gaveUp).then(() => undefined)])) ?? UNANSWERED;
    if (answer === UNANSWERED) client.connectionId = undefined;
    return answer;
  }
}
