import type { Keyless } from "../auth/keys.ts";
import { MIB, MINUTE_MS } from "../base/sizes.ts";
import type { TlsFiles } from "./listener.ts";

export const DEFAULT_PROTOCOL_LIMITS = {
  /** Above a topic's default `max.message.bytes`, so that a message which is a little too large is refused by itself. */
  maxMessageBytes: 2 * MIB,
  maxConnections: 50_000,
};

export const DEFAULT_AMQP_IDLE_MS = MINUTE_MS;

/** For the listener of MQTT or of AMQP. */
export interface ProtocolOptions extends Partial<typeof DEFAULT_PROTOCOL_LIMITS> {
  host: string;
  port: number;
  keyless?: Keyless;
  tls?: TlsFiles | undefined;
}

export function withDefaultLimits<Options extends ProtocolOptions>(
  options: Options,
): Options & Required<Omit<ProtocolOptions, "tls">> {
  return { ...DEFAULT_PROTOCOL_LIMITS, keyless: "loopback", ...options };
}
