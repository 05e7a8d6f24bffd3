import protobuf from "protobufjs";
import { BadSchema, Budget } from "../bounds.ts";

const MAX_FIELDS = 2000;

/** For each field that it adds to a message, the parser goes through all the earlier ones. This counts that work first. */
export function refuseHugeMessages(source: string): void {
  const problem = `a message may have ${MAX_FIELDS} fields and other declarations, and fewer if several are that large.`;
  const budget = new Budget((MAX_FIELDS * (MAX_FIELDS + 1)) / 2, () => new BadSchema(problem));
  /** For each open brace, the message whose declarations it holds, if any. */
  const enclosing: ({ count: number } | undefined)[] = [];
  const tokens = protobuf.tokenize(source, false);
  for (let token, previous, keyword; (token = tokens.next()) !== null; [keyword, previous] = [previous, token]) {
    const message = enclosing.at(-1);
    if (message && (token === ";" || token === "{")) budget.spend(++message.count);
    if (token === "{") enclosing.push(keyword === "oneof" ? message : keyword === "enum" ? undefined : { count: 0 });
    if (token === "}") enclosing.pop();
  }
}
