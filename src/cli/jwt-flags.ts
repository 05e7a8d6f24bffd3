import { readFileSync } from "node:fs";
import type { Command } from "commander";
import type { JSONWebKeySet } from "jose";
import { problemWithKeySetUrl, type TokenIssuer } from "../auth/token-issuer.ts";
import { messageOf } from "../base/errors.ts";
import { escapeControls, quote } from "../base/text.ts";
import { CommandFailed, EXIT } from "./exit-codes.ts";
import { flag, notEmpty } from "./flags.ts";

const KEY_TYPES = ["RSA", "EC", "OKP", "AKP"];

export interface JwtFlags {
  jwtIssuer?: string;
  jwtAudience?: string;
  jwtKeySet?: string;
  allowKeyless?: boolean;
}

export function withJwtFlags(command: Command): Command {
  return command
    .addOption(flag("--jwt-issuer <iss>", "accept this issuer's JWTs in place of keys").argParser(notEmpty))
    .addOption(flag("--jwt-audience <aud>", "the audience that they must have").argParser(notEmpty))
    .addOption(flag("--jwt-key-set <url|file>", "the issuer's public keys, as a JSON Web Key Set").argParser(notEmpty));
}

export function tokenIssuerOf(flags: JwtFlags): TokenIssuer | undefined {
  const { jwtIssuer: issuer, jwtAudience: audience, jwtKeySet: keySet } = flags;
  if ((issuer ?? audience ?? keySet) === undefined) return undefined;
  if (issuer === undefined || audience === undefined || keySet === undefined)
    throw new CommandFailed("For JWTs, give all of --jwt-issuer, --jwt-audience and --jwt-key-set.", EXIT.usage);
  if (flags.allowKeyless)
    throw new CommandFailed("With --jwt-issuer every caller must log in, so leave out --allow-keyless.", EXIT.usage);
  if (!keySet.includes("://")) return { issuer, audience, keySet: readKeySet(keySet) };
  const problem = problemWithKeySetUrl(keySet);
  if (problem) throw new CommandFailed(`--jwt-key-set: ${problem} Or save the keys in a file.`, EXIT.usage);
  return { issuer, audience, keySet };
}

function readKeySet(path: string): JSONWebKeySet {
  const refusal = (problem: string): CommandFailed => new CommandFailed(`--jwt-key-set: ${quote(path)} ${problem}`);
  let parsed: { keys?: unknown } | null;
  try {
    parsed = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path))) as typeof parsed;
  } catch (error) {
    throw refusal(`cannot be read as JSON in UTF-8: ${escapeControls(messageOf(error))}`);
  }
  const keys = Array.isArray(parsed?.keys) ? (parsed.keys as (Record<string, unknown> | null)[]) : [];
  if (keys.length === 0 || keys.some((key) => typeof key?.kty !== "string"))
    throw refusal('is not a JSON Web Key Set, such as {"keys":[{"kty":"RSA",…}]}.');
  if (keys.some((key) => key?.d ?? key?.k)) throw refusal("holds a private or shared key. Give only public keys.");
  const unknown = keys.map((key) => key?.kty as string).find((type) => !KEY_TYPES.includes(type));
  if (unknown !== undefined)
    throw refusal(`has a key whose kty is ${quote(unknown)}, and none of ${KEY_TYPES.join(", ")}.`);
  return parsed as JSONWebKeySet;
}
