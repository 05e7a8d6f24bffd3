// Each scenario is given a seed and options, checks what it stored, and returns its figures by name. It is loaded only
// in the process that runs it. `targets` pairs a pattern for the names of figures with a bound for their medians.
const atLeast = (bound) => ({ text: `at least ${bound}`, isMet: (value) => value >= bound });
const atMost = (bound) => ({ text: `at most ${+bound.toFixed(3)}`, isMet: (value) => value <= bound });

const STREAM_OPTIONS = ["megabytes", "seconds", "partitions", "isKeyed", "lateSeconds", "servers"];

export const SCENARIOS = {
  "beside-kafka": {
    from: ["machine/beside-kafka.js", "besideKafka"],
    targets: [
      [/^produce.*MB.s: ratio/, atLeast(1)],
      [/^consume.*MB.s: ratio/, atLeast(0.95)],
      [/bytes written for each byte/, atMost(1.2)],
      [/memory.*ratio/, atMost(0.3)],
      [/start.*ratio/, atMost(1 / 5)],
      [/HTTP.*ratio/, atLeast(0.5)],
    ],
    chart: { title: "Throughput beside Apache Kafka, MB/s", figures: /^((?:produce|consume) .*), MB.s: ([BK].*)/ },
  },
  "transactions-beside-kafka": {
    from: ["machine/transactions.js", "transactionsBesideKafka"],
    targets: [[/one ratio to the other/, atLeast(0.9)]],
  },
  "share-beside-kafka": {
    from: ["machine/share-groups.js", "shareGroupsBesideKafka"],
    targets: [[/ratio/, atLeast(0.5)]],
  },
  "mqtt-amqp": {
    from: ["machine/mqtt-amqp.js", "mqttAndAmqp"],
    options: ["part"],
    targets: [
      [/ratio to Mosquitto/, atLeast(0.5)],
      [/MB more/, atMost(300)],
      [/ratio to HTTP/, atLeast(0.8)],
    ],
  },
  validation: {
    from: ["machine/schemas.js", "validation"],
    targets: [
      [/id: ratio/, atLeast(0.95)],
      [/full: ratio/, atLeast(0.5)],
    ],
  },
  table: {
    from: ["machine/schemas.js", "tableWriting"],
    targets: [
      [/MB.s/, atLeast(20)],
      [/ratio/, atMost(1.2)],
    ],
  },
  minio: { from: ["machine/on-minio.js", "onMinio"], targets: [[/ratio/, atLeast(0.5)]] },
  growth: {
    from: ["machine/growth.js", "growth"],
    options: ["isTopicsOnly"],
    targets: [
      [/^topics.*time ratio/, atMost(1.3)],
      [/ratio/, atMost(1.5)],
    ],
  },
  compaction: {
    from: ["machine/compaction.js", "whileCompacting"],
    options: ["keys", "recordsPerBatch", "isGzipped"],
    targets: [[/compacting, p99/, atMost(100)]],
  },
  soak: { from: ["machine/growth.js", "soak"], options: ["minutes"], runs: 1, targets: [[/ratio/, atMost(1.1)]] },
  "answer-memory": {
    from: ["machine/answer-memory.js", "answerMemory"],
    options: ["clients", "polls", "recordBytes"],
    targets: [[/refused/, atMost(0)]],
  },
  webhook: {
    from: ["machine/webhook.js", "toWebhook"],
    options: ["records"],
    targets: [[/idle, from acknowledgement, p50/, atMost(50)]],
  },
  trickle: {
    from: ["model/functions.js", "trickle"],
    options: ["minutes", "perSecond"],
    targets: [
      [/acknowledged, p50/, atMost(15)],
      [/acknowledged, p99/, atMost(50)],
      [/delivered, p50/, atMost(100)],
      [/delivered, p99/, atMost(300)],
      [/^. for a million/, atMost(2)],
    ],
  },
  transaction: {
    from: ["model/transactions.js", "smallTransactions"],
    options: ["minutes", "perSecond", "instances"],
    targets: [
      [/p50/, atMost(60)],
      [/p99/, atMost(150)],
    ],
  },
  stream: {
    from: ["model/servers.js", "stream"],
    options: [...STREAM_OPTIONS, "topicCount", "isFast"],
    targets: [
      [/p50/, atMost(200)],
      [/p99/, atMost(350)],
      [/^. a GiB/, atMost(0.008)],
    ],
  },
  "one-topic": {
    from: ["model/servers.js", "oneTopic"],
    options: STREAM_OPTIONS,
    targets: [
      [/p50/, atMost(150)],
      [/p99/, atMost(300)],
      [/^. a GiB/, atMost(0.005)],
    ],
  },
  "fast-intake": {
    from: ["model/servers.js", "fastIntake"],
    options: STREAM_OPTIONS,
    targets: [
      [/p50/, atMost(35)],
      [/p99/, atMost(70)],
    ],
  },
  contention: {
    from: ["model/functions.js", "contention"],
    options: ["minutes", "writers", "recordBytes"],
    // It may run for an hour and measures no real time, so it takes short cuts that would skew the others.
    isLong: true,
    targets: [
      [/commits/, atLeast(400)],
      [/acknowledged, p99/, atMost(250)],
      [/errors/, atMost(0)],
    ],
  },
  java: {
    from: ["model/java.js", "javaClient"],
    targets: [
      [/fast intake/, atLeast(25)],
      [/defaults/, atLeast(9)],
      [/tuned/, atLeast(50)],
      [/replay/, atLeast(150)],
    ],
  },
  "fan-out": { from: ["model/servers.js", "fanOut"], options: ["seconds"], targets: [[/./, atMost(1.2)]] },
  "idle-topics": {
    from: ["model/functions.js", "idleTopics"],
    options: ["topics", "rounds"],
    targets: [[/^. a month/, atMost(0.5)]],
  },
  "idle-cluster": {
    from: ["model/idle.js", "idleCluster"],
    options: ["topics", "readers", "hours"],
    targets: [
      [/a month on functions/, atMost(1)],
      [/a month with a server/, atMost(5)],
    ],
  },
  "idle-consumer": {
    from: ["model/functions.js", "idleConsumer"],
    options: ["minutes"],
    targets: [[/^. a month/, atMost(3)]],
  },
  "scale-out": { from: ["model/servers.js", "scaleOut"], options: ["seconds", "producers"], targets: [] },
  backlog: { from: ["model/queues.js", "backlog"], options: ["messages", "receives"], targets: [[/ratio/, atMost(2)]] },
  trigger: {
    from: ["model/subscriptions.js", "trigger"],
    options: ["records", "secondsApart", "isQueue"],
    targets: [
      [/p50/, atMost(350)],
      [/p99/, atMost(900)],
      [/^. of requests/, atMost(5)],
    ],
  },
  "trigger-delay": {
    from: ["model/subscriptions.js", "delayedMessages"],
    options: ["messages"],
    targets: [
      [/least/, atLeast(0)],
      [/most/, atMost(2000)],
    ],
  },
  "trigger-idle": {
    from: ["model/subscriptions.js", "idleSubscriptions"],
    options: ["subscriptions", "hours"],
    targets: [[/^. a month more/, atMost(0.5)]],
  },
  "trigger-backlog": {
    from: ["model/subscriptions.js", "triggerBacklog"],
    options: ["records", "recordBytes", "batchSize", "concurrencyPerPartition"],
    targets: [[/records a second/, atLeast(50_000)]],
  },
  "trigger-costs": { from: ["model/subscriptions.js", "triggerCosts"], targets: [] },
  costs: {
    from: ["model/costs.js", "costs"],
    runs: 1,
    targets: [[/^Large.*Bucketlog, over two zones$/, atMost(2200)]],
  },
};
