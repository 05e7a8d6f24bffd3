import { type Requester, trustedCaller } from "../auth/required-permissions.ts";
import type { Directory } from "../journal/directory.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import type { TransactionalId, TransactionServices } from "./transactional-id.ts";

export type TransactionApiServices = TransactionServices & { directory: Directory<TransactionalId> };

/** The base of the classes that serve requests about transactions. Each is built by the front end that needs it. */
export abstract class TransactionApi {
  constructor(protected readonly services: TransactionApiServices) {}

  /** The default requester, which has every permission. */
  protected trusted(): Requester {
    return trustedCaller(this.services.context.runtime);
  }

  protected requireLevel(): Promise<void> {
    return this.services.context.format.require(TRANSACTION_LEVEL, "A transaction");
  }
}
