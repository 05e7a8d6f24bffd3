// What the APIs for transactions have in common.
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { KafkaProducers, ProducerRefusal, type Transactor } from "../transactions/kafka-producers.ts";
import { int16, int64, string } from "./codec/types.ts";
import type { Call } from "./define-api.ts";
import { FOR_GROUPS, type Translations } from "./errors.ts";

export const transactorFields = { transactionalId: string, producerId: int64, epoch: int16 };

export function transactorOf(
  { transactionalId, producerId, epoch }: { transactionalId: string; producerId: number; epoch: number },
  usesKip890 = false,
): Transactor {
  return { transactionalId, producer: { id: producerId, epoch }, usesKip890 };
}

/** `fencedFrom` is the API's first version that has PRODUCER_FENCED. */
export function forTransactions({ version }: Call, fencedFrom: number): Translations {
  return { ...FOR_GROUPS, too_large: "INVALID_REQUEST", ...(version >= fencedFrom && { fenced: "PRODUCER_FENCED" }) };
}

/** These responses have no field for a message, so a refusal whose code does not name its cause is logged. */
export async function withProducers<Result>(
  { bucketlog }: Call,
  transactionalId: string,
  work: (producers: KafkaProducers) => Promise<Result>,
): Promise<Result> {
  try {
    return await work(new KafkaProducers(bucketlog.transactions));
  } catch (error) {
    const isUnexplained =
      (error instanceof BucketlogError && ["invalid_request", "too_large"].includes(error.code)) ||
      (error instanceof ProducerRefusal && error.reason === "invalid_timeout");
    if (isUnexplained)
      bucketlog.context.observer.warn(`Kafka producer ${quote(transactionalId)} was refused: ${error.message}`);
    throw error;
  }
}
