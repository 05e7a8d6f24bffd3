import { readingQueryOf } from "./serializers.ts";
import { randomId } from "./produce-request.ts";
import { type BucketlogClientError, hasCode } from "./errors.ts";
import { groupPath } from "./url-paths.ts";
import type { OffsetCommit, PollAnswer } from "./api-types.ts";
import type { Call, Transport } from "./transport.ts";
import { pause } from "./timers-and-signals.ts";

const LEAVE_MS = 5000;
/** After this many heartbeat intervals of silence, the server has expired the member. */
const INTERVALS_TO_EXPIRY = 6;

type Ending = Pick<Call, "signal" | "giveUp">;

export interface MembershipOptions {
  group: string;
  topics: readonly string[];
  /** Where to start without a committed offset, or when retention has passed it. `earliest` by default. */
  autoOffsetReset?: "earliest" | "latest" | "error";
  /** How long the group waits for a member that has fallen silent. 45,000 by default. */
  sessionTimeoutMs?: number;
  /** Lets a restarted consumer take over at once. A consumer still running with this id gets `member_fenced`. */
  instanceId?: string;
  /** Shown when the group is described, with the address that this consumer joined from. */
  clientId?: string;
  /** For each poll. 500 and 1 MiB by default. */
  maxRecords?: number;
  maxBytes?: number;
  /** A poll waits for this much, up to `waitMs`. */
  minBytes?: number;
}

/** One consumer's membership of a group: its cursor, and the heartbeats that keep its session alive. */
export class GroupMembership {
  private cursor: string | undefined;
  /** The last error from a poll or a commit, unless one has succeeded since. */
  lastFailure: BucketlogClientError | undefined;
  private commitCount = 0;
  private isReplacing = false;
  private heartbeats: AbortController | undefined;
  /** When a poll last ended or a heartbeat last began. */
  private contactAtMs = 0;
  /** If a join's response is lost, this id makes the retry replace that member, which then blocks no partitions. */
  private readonly instanceId: string;

  constructor(
    private readonly transport: Transport,
    private readonly options: MembershipOptions & Parameters<typeof readingQueryOf>[0],
    private readonly hooks: { isStuck: () => boolean; onFenced: () => void; onRebalancing: () => void },
  ) {
    this.instanceId = options.instanceId ?? randomId();
  }

  get hasJoined(): boolean {
    return this.cursor !== undefined && !this.isReplacing;
  }

  /** The next poll joins in this member's place, and so reads again from the committed offsets. */
  startAgain(): void {
    this.isReplacing = true;
  }

  async poll(fields: { waitMs: number } & Record<string, unknown>, ending: Ending): Promise<PollAnswer> {
    const { topics, autoOffsetReset, sessionTimeoutMs, maxRecords, maxBytes, minBytes, clientId } = this.options;
    const { instanceId } = this;
    const cursor = this.isReplacing ? undefined : this.cursor;
    const settings = { topics, autoOffsetReset, sessionTimeoutMs, maxRecords, maxBytes, minBytes, clientId };
    const body = { ...settings, instanceId, cursor, ...fields };
    try {
      const answer = await this.sendWatched<PollAnswer>("poll", body, {
        ...ending,
        query: readingQueryOf(this.options),
        waitMs: fields.waitMs,
      });
      this.cursor = answer.cursor;
      this.isReplacing = false;
      this.contactAtMs = Date.now();
      if (!this.heartbeats)
        void this.sendHeartbeats(answer.heartbeatIntervalMs, (this.heartbeats = new AbortController()).signal);
      return answer;
    } catch (error) {
      // With a generated instance id, only this consumer's own delayed join can have fenced it, so it rejoins.
      const isReplaced = hasCode(error, "member_fenced") && this.options.instanceId === undefined;
      if (cursor === undefined || !(isReplaced || isGroupGone(error))) throw error;
      this.cursor = undefined;
      return { ...(await this.poll({ ...fields, seek: undefined, waitMs: 0 }, ending)), rejoined: true };
    }
  }

  async commit(offsets: readonly OffsetCommit[], signal: AbortSignal | undefined): Promise<void> {
    await this.sendWatched("commit", { cursor: this.cursor, offsets, sequence: ++this.commitCount }, { signal });
  }

  async leave(signal: AbortSignal | undefined): Promise<void> {
    const { cursor } = this;
    this.heartbeats?.abort();
    this.heartbeats = this.cursor = undefined;
    // If this fails, the session times out instead.
    if (cursor !== undefined)
      await this.send("leave", { cursor }, { signal: signal ?? AbortSignal.timeout(LEAVE_MS) }).catch(() => undefined);
  }

  /** Each heartbeat times out after one interval, so that a hung request does not let the session expire. */
  private async sendHeartbeats(intervalMs: number, stopped: AbortSignal): Promise<void> {
    for (let silentIntervals = 0; ;) {
      await pause(Math.min(intervalMs, this.contactAtMs + intervalMs - Date.now()), stopped);
      if (stopped.aborted) return;
      if (Math.abs(Date.now() - this.contactAtMs) < intervalMs) continue;
      this.contactAtMs = Date.now();
      const { cursor, hooks } = this;
      silentIntervals = hooks.isStuck() ? silentIntervals + 1 : 0;
      if (silentIntervals >= INTERVALS_TO_EXPIRY) hooks.onFenced();
      if (cursor === undefined || silentIntervals > 0) continue;
      try {
        const { rebalancing } = await this.send<{ rebalancing: boolean }>(
          "heartbeat",
          { cursor },
          { signal: AbortSignal.timeout(intervalMs) },
        );
        if (rebalancing && cursor === this.cursor) hooks.onRebalancing();
      } catch (error) {
        if (cursor === this.cursor && isFenced(error)) hooks.onFenced();
      }
    }
  }

  private async sendWatched<Answer>(action: string, body: object, call: Partial<Call>): Promise<Answer> {
    const answer = await this.send<Answer>(action, body, { ...call, onRetry: (error) => (this.lastFailure = error) });
    this.lastFailure = undefined;
    return answer;
  }

  private send<Answer>(action: string, body: object, call: Partial<Call>): Promise<Answer> {
    return this.transport.post(`${groupPath(this.options.group)}/${action}`, body, call);
  }
}

/** Whether the group was deleted, and perhaps recreated, while this member was not in it. */
function isGroupGone(error: unknown): boolean {
  return hasCode(error, "group_not_found") || (hasCode(error, "invalid_request") && error.problem.field === "cursor");
}

export function isFenced(error: unknown): boolean {
  return hasCode(error, "member_fenced") || isGroupGone(error);
}
