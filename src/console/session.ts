import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Grants, type Permission } from "../auth/permissions.ts";
import { required } from "../base/errors.ts";
import { Admin } from "../client/admin.ts";
import { Transport } from "../client/transport.ts";
import { Connection } from "./connection.ts";

const KEY_ITEM = "bucketlog-key";
/** A person is waiting, so a failure is shown soon. */
const RETRY_MS = 1000;
const TIMEOUT_MS = 15_000;

export interface Api {
  transport: Transport;
  admin: Admin;
}

export interface Session extends Api {
  connection: Connection;
  /** Used only to hide actions that would be refused. The server enforces the permissions. */
  grants: Grants;
  hasKey: boolean;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return required(useContext(SessionContext), "the session");
}

export function serverUrl(): URL {
  return new URL(".", location.href);
}

/** The key lasts as long as the tab, and is never part of a link. */
export function storedKey(): string | undefined {
  return sessionStorage.getItem(KEY_ITEM) ?? undefined;
}

export function forgetKey(): void {
  sessionStorage.removeItem(KEY_ITEM);
}

/** `onRefused` is called if the key stops working later. */
export async function openSession(key: string | undefined, onRefused: () => void): Promise<Session> {
  let isOpen = false;
  const connection = new Connection();
  async function send(url: string, init: RequestInit): Promise<Response> {
    const response = await connection.fetch(url, init);
    if (response.status === 401 && isOpen) onRefused();
    return response;
  }
  const transport = new Transport({ url: serverUrl(), key, retryMs: RETRY_MS, timeoutMs: TIMEOUT_MS, fetch: send });
  const { permissions } = await transport.send<{ permissions: Permission[] }>({
    method: "GET",
    path: "/v1/permissions",
  });
  isOpen = true;
  if (key) sessionStorage.setItem(KEY_ITEM, key);
  return {
    transport,
    connection,
    admin: new Admin(transport),
    grants: new Grants(permissions),
    hasKey: key !== undefined,
  };
}
