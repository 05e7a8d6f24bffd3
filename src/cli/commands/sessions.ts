import type { Command } from "commander";
import { isoTime } from "../../base/text.ts";
import type { MqttSession } from "../../client/api-types.ts";
import { adminOf, type ClientFlags, subcommand } from "../flags.ts";
import { onDamaged, printJson, printLines, tableLines } from "../output.ts";

export function addSessions(program: Command): void {
  const sessions = program.command("sessions").description("list, describe and delete MQTT sessions");

  subcommand(sessions, "list", "list the MQTT sessions").action(list);
  subcommand(sessions, "describe <client-id>", "show a session and its subscriptions").action(describe);
  subcommand(sessions, "delete <client-id>", "delete a session, and close its connection").action(remove);
}

async function list(flags: ClientFlags): Promise<void> {
  const sessions = await adminOf(flags).listMqttSessions({ onDamaged });
  sessions.sort((left, right) => (left.clientId < right.clientId ? -1 : 1));
  return flags.json ? printJson({ sessions }) : printLines(tableOf(sessions));
}

async function describe(clientId: string, flags: ClientFlags): Promise<void> {
  const session = await adminOf(flags).describeMqttSession(clientId);
  if (flags.json) return printJson(session);
  const subscriptions = session.subscriptions.map(({ filter, qos }) => [filter, qos]);
  return printLines([
    ...tableOf([session]),
    ...(subscriptions.length > 0 ? ["", ...tableLines([["FILTER", "QOS"], ...subscriptions])] : []),
  ]);
}

async function remove(clientId: string, flags: ClientFlags): Promise<void> {
  await adminOf(flags).deleteMqttSession(clientId);
  return flags.json ? printJson({ clientId, deleted: true }) : printLines([`Deleted the session of ${clientId}.`]);
}

function tableOf(sessions: readonly MqttSession[]): string[] {
  const rows = sessions.map((one) => [
    one.clientId,
    one.connected ? "connected" : "disconnected",
    isoTime(one.disconnectedAt ?? one.connectedAt),
    one.address,
    one.caller ?? "-",
    one.expiresAt === null
      ? one.persistent
        ? one.connected
          ? "-"
          : "never"
        : "on disconnecting"
      : isoTime(one.expiresAt),
  ]);
  return tableLines([["CLIENT ID", "STATE", "SINCE", "ADDRESS", "KEY", "EXPIRES"], ...rows]);
}
