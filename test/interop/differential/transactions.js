import { ATTRIBUTE, splitBatches } from "../../../src/records/batch.ts";
import { batchOf } from "../../support/frames.js";
import { until } from "../../support/wait.js";
import { base64 } from "./session.js";

export async function transactionScript(session) {
  const [Topic, Group, TransactionalID] = ["atomic", "atomic-group", "atomic-id"].map((stem) => session.name(stem));
  await session.createTopic(Topic, 1);
  const inPartition = (fields) => [{ Topic, Partitions: [{ Partition: 0, ...fields }] }];
  for (const [CoordinatorKey, CoordinatorType] of [
    [TransactionalID, 1],
    [Group, 0],
  ])
    await until(
      "a coordinator",
      async () => (await session.send("FindCoordinator", { CoordinatorKey, CoordinatorType }, 3)).ErrorCode === 0,
    );

  const init = (label, fields) =>
    session.ask(label, "InitProducerId", {
      TransactionalID,
      TransactionTimeoutMillis: 60_000,
      ProducerID: -1,
      ProducerEpoch: -1,
      ...fields,
    });
  await init("too long a timeout", { TransactionTimeoutMillis: 2 ** 30 });
  let { ProducerID, ProducerEpoch } = await init("a transactional id");
  let sequence = 0;
  const by = (fields) => ({ TransactionalID, ProducerID, ProducerEpoch, ...fields });

  function add(label, fields, Partitions = [0], VerifyOnly = false) {
    const request = by({ Topics: [{ Topic, Partitions }], ...fields });
    return session.ask(label, "AddPartitionsToTxn", { ...request, Transactions: [{ ...request, VerifyOnly }] });
  }
  async function write(label, offset) {
    if (session.versionOf("Produce") < 12) await add(label);
    const producer = { id: ProducerID, epoch: ProducerEpoch, sequence: (sequence += 2) - 2 };
    const Records = base64(batchOf(["a", "b"], { producer, flags: ATTRIBUTE.transactional }));
    const request = {
      TransactionID: TransactionalID,
      Acks: -1,
      TimeoutMillis: 10_000,
      Topics: inPartition({ Records }),
    };
    if (session.versionOf("Produce") >= 3) await session.ask(`in a transaction, ${label}`, "Produce", request);
    else await session.send("Produce", request, 3);
    await session.ask(label, "AddOffsetsToTxn", by({ Group }));
    await session.ask(
      label,
      "TxnOffsetCommit",
      by({ Group, Generation: -1, Topics: inPartition({ Offset: offset, LeaderEpoch: -1 }) }),
    );
  }
  /** Apache Kafka writes the markers after it has answered. */
  const hasEnded = async () =>
    /^(?:Complete|Empty)/.test(
      (await session.send("DescribeTransactions", { TransactionalIDs: [TransactionalID] })).TransactionStates[0].State,
    );
  async function end(label, Commit) {
    const ended = await session.ask(label, "EndTxn", by({ Commit }));
    await until("the markers", hasEnded);
    await session.ask(`${label}, again`, "EndTxn", by({ Commit }));
    await session.ask(`${label}, and then the opposite`, "EndTxn", by({ Commit: !Commit }));
    if (session.versionOf("EndTxn") >= 5) [{ ProducerID, ProducerEpoch }, sequence] = [ended, 0];
  }

  /** Times are each server's own, and so are producer ids, which are also inside the batches. */
  async function look(label) {
    for (const IsolationLevel of [0, 1]) {
      const at = `${label}, at isolation level ${IsolationLevel}`;
      const Topics = inPartition({ FetchOffset: 0, PartitionMaxBytes: 1 << 20, CurrentLeaderEpoch: -1 });
      const fetched = await session.ask(at, "Fetch", { MaxBytes: 1 << 20, SessionEpoch: -1, IsolationLevel, Topics });
      const [partition] = fetched.Topics[0].Partitions;
      const describe = (batch) =>
        [batch.baseOffset, batch.attributes, batch.isControl && batch.bytes.toString("hex", 61)].join();
      partition.Batches = splitBatches(Buffer.from(partition.RecordBatches ?? "", "base64")).map(describe);
      delete partition.RecordBatches;
      const latest = inPartition({ CurrentLeaderEpoch: -1, Timestamp: -1 });
      await session.ask(at, "ListOffsets", { ReplicaID: -1, IsolationLevel, Topics: latest });
    }
    const Topics = [{ Topic, Partitions: [0] }];
    if (session.versionOf("OffsetFetch") >= 7)
      await session.ask(label, "OffsetFetch", { Group, Topics, Groups: [{ Group, Topics }], RequireStable: true });
    const { TransactionStates } = await session.ask(label, "DescribeTransactions", {
      TransactionalIDs: [TransactionalID, "none"],
    });
    for (const state of TransactionStates) {
      // An unknown id's is 0, which is also the first that Apache Kafka gives out.
      if (state.ErrorCode !== 0) Object.assign(state, { UnsetProducerID: state.ProducerID, ProducerID: -1 });
      state.StartTimestamp = state.State === "Ongoing" && state.StartTimestamp > 0;
      state.Topics = state.Topics?.filter((one) => one.Topic === Topic) ?? [];
    }
    const listing = {
      ProducerIDFilters: [ProducerID],
      StateFilters: ["Ongoing", "CompleteCommit", "nonsense"],
      DurationFilterMillis: -1,
    };
    await session.ask(label, "ListTransactions", listing);
    for (const TransactionalIDPattern of ["atomic-.*", "atomic", "(a"])
      await session.ask(`${label}, like ${TransactionalIDPattern}`, "ListTransactions", {
        ...listing,
        TransactionalIDPattern,
      });
    const described = await session.ask(label, "DescribeProducers", { Topics });
    for (const producer of described.Topics[0].Partitions[0].ActiveProducers)
      producer.LastTimestamp = producer.LastTimestamp > 0;
  }

  await add("no such partition", {}, [0, 1]);
  await add("another producer id", { ProducerID: ProducerID + 1_000_000 });
  await session.ask("with nothing begun", "EndTxn", by({ Commit: true }));
  if (session.versionOf("AddPartitionsToTxn") >= 4) await add("verified before it is added", {}, [0], true);
  await write("the first", 1);
  if (session.versionOf("AddPartitionsToTxn") >= 4) await add("verified", {}, [0], true);
  await look("while it is open");
  await end("an abort", false);
  await write("the second", 2);
  await end("a commit", true);
  await look("after both");
  await init("a second instance");
  await add("fenced");
  await session.ask("fenced", "AddOffsetsToTxn", by({ Group }));
  await session.ask("fenced", "EndTxn", by({ Commit: true }));
}
