import { readFileSync } from "node:fs";
import type { Command } from "commander";
import { quote } from "../base/text.ts";
import type { TlsFiles } from "../sockets/listener.ts";
import { CommandFailed, EXIT } from "./exit-codes.ts";
import { flag } from "./flags.ts";

/** `protocol` is as people write it. In lower case, it begins the flags' names. */
export function withTlsFlags(command: Command, protocol: string): Command {
  const prefix = prefixOf(protocol);
  return command
    .addOption(flag(`${prefix}-cert <file>`, `a certificate chain in PEM, to speak TLS to ${protocol} clients`))
    .addOption(flag(`${prefix}-key <file>`, "its private key"));
}

export function readTls(protocol: string, cert: string | undefined, key: string | undefined): TlsFiles | undefined {
  const prefix = prefixOf(protocol);
  if ((cert ?? key) === undefined) return undefined;
  if (cert === undefined || key === undefined)
    throw new CommandFailed(`For TLS, give both ${prefix}-cert and ${prefix}-key.`, EXIT.usage);
  return { cert: readPem(`${prefix}-cert`, cert, "CERTIFICATE"), key: readPem(`${prefix}-key`, key, "PRIVATE KEY") };
}

function prefixOf(protocol: string): string {
  return `--${protocol.toLowerCase()}-tls`;
}

function readPem(flagName: string, path: string, kind: string): Buffer {
  const bytes = readFileSync(path);
  if (bytes.includes(`${kind}-----`)) return bytes;
  throw new CommandFailed(`${flagName}: ${quote(path)} holds no ${kind.toLowerCase()} in PEM.`);
}
