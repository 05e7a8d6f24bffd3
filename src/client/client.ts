import { Admin } from "./admin.ts";
import { withAws } from "./aws-on-demand.ts";
import { Consumer, type ConsumerOptions } from "./consumer.ts";
import { type EnvironmentOptions, optionsFromEnvironment } from "./environment.ts";
import { Processor, type ProcessorOptions } from "./processor.ts";
import { Producer, type ProducerOptions } from "./producer.ts";
import { Queue } from "./queue.ts";
import { QueueRequests } from "./queue-requests.ts";
import { Reader, type ReaderOptions } from "./reader.ts";
import type { Serializers } from "./serializers.ts";
import { transact, type Transaction, type TransactionResult } from "./transaction.ts";
import { type ClientOptions, Transport } from "./transport.ts";

/** The entry point to one Bucketlog cluster. It keeps no connection open, so there is nothing to close. */
export class BucketlogClient {
  readonly admin: Admin;
  private readonly transport: Transport;

  constructor(options: ClientOptions) {
    this.transport = new Transport(withAws(options));
    this.admin = new Admin(this.transport);
  }

  /** A client from the `BUCKETLOG_*` variables, which a grant in the CDK sets. */
  static fromEnv(options: EnvironmentOptions = {}): BucketlogClient {
    return new BucketlogClient(optionsFromEnvironment(options));
  }

  producer<Value = string, Key = string>(
    topic: string,
    options: ProducerOptions<Value, Key> = {},
  ): Producer<Value, Key> {
    return new Producer(this.transport, topic, options);
  }

  consumer<Value = string, Key = string>(options: ConsumerOptions<Value, Key>): Consumer<Value, Key> {
    return new Consumer(this.transport, options);
  }

  /** Writes to several topics, and perhaps commits a group's position. All of it takes effect, or none does. */
  async transaction(transaction: Transaction): Promise<TransactionResult> {
    return transact(this.transport, transaction);
  }

  /** Reads a group's topics, transforms their records and writes the results, exactly once. */
  processor<Value = string, Key = string>(options: ProcessorOptions<Value, Key>): Processor<Value, Key> {
    return new Processor(this.transport, options);
  }

  queue<Value = string, Key = string>(name: string, serializers: Serializers<Value, Key> = {}): Queue<Value, Key> {
    return new Queue(new QueueRequests(this.transport, name, serializers));
  }

  reader<Value = string, Key = string>(topic: string, options: ReaderOptions<Value, Key> = {}): Reader<Value, Key> {
    return new Reader(this.transport, topic, options);
  }
}
