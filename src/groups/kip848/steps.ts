// What members of both protocols do in a KIP-848 group.
import { isDeepStrictEqual } from "node:util";
import { type Arrival, refuseIfOvertaken, refuseIfTooOld } from "../../journal/late-requests.ts";
import { lastChangeOf } from "../basis.ts";
import type { Identity } from "../classic/commands.ts";
import { refuse, refuseIfRefused } from "../classic/refusal.ts";
import type { Group } from "../group.ts";
import type { Partitions, Subscribing } from "./commands.ts";
import { byTopic } from "./describe.ts";
import {
  hasStepToTake,
  identify,
  type KafkaMember,
  kafkaMembersOf,
  mayRelease,
  ownedBy,
  type Place,
} from "./members.ts";

export function memberIn({ state }: Group, who: Identity): KafkaMember {
  const member = identify(state, who);
  return typeof member === "string" ? refuse(member) : member;
}

export interface Step {
  acknowledgedEpoch: number;
  /** Whether the member still has a partition. Left out if it has not said. */
  stillHas?: ((place: Place) => boolean) | undefined;
  subscribing?: Subscribing;
}

/** Appends the member's next step. Returns false if it has none, which is the case for most heartbeats. */
export async function takeStep(group: Group, member: KafkaMember, step: Step, request: Arrival): Promise<boolean> {
  const { acknowledgedEpoch, stillHas = () => true, subscribing } = step;
  const { id, topics, sessionTimeoutMs, kafka } = member;
  const stored = { topics, sessionTimeoutMs, profile: kafka.profile };
  const changes = subscribing && !isSame(subscribing, stored) ? subscribing : undefined;
  const owned = ownedBy(group.state, id);
  // A change of subscription can move any partition, so then all that the member has let go of are named.
  const gone = owned.filter(
    (place) => (changes !== undefined || mayRelease(place.slot, acknowledgedEpoch)) && !stillHas(place),
  );
  if (!changes && gone.length === 0 && !hasStepToTake(owned, acknowledgedEpoch)) return false;
  // A shorter timeout runs from now.
  if (changes) await group.heartbeats.record({ ...member, sessionTimeoutMs: changes.sessionTimeoutMs });
  const command = { kind: "kip848-update", id, acknowledgedEpoch, released: partitionsOf(gone), changes } as const;
  refuseIfRefused(await group.appendIfCurrent(command, request));
  return true;
}

/** A static member can be named by its instance id alone. */
export async function leave(group: Group, { memberId, instanceId }: Identity, request: Arrival): Promise<undefined> {
  const { runtime } = group.services.context;
  const named = kafkaMembersOf(group.state).find((one) => one.instanceId === instanceId)?.kafka.profile.memberId;
  const member = memberIn(group, { memberId: memberId || (named ?? ""), instanceId });
  if (memberId === "") refuseIfTooOld(runtime, request);
  refuseIfOvertaken(runtime, request, [lastChangeOf(member)]);
  await group.remove([member.id]);
}

function partitionsOf(places: readonly Place[]): Partitions {
  return byTopic(places).map(({ name, partitions }) => [name, partitions]);
}

/** Compares values as they are stored, where a field that is undefined is absent. */
export function isSame(left: object, right: object): boolean {
  const asStored = (value: object): unknown => JSON.parse(JSON.stringify(value));
  return isDeepStrictEqual(asStored(left), asStored(right));
}
