package main

import (
	"context"
	"sync/atomic"

	"github.com/IBM/sarama"
)

func saramaProduce(work job) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // A synchronous producer insists on it.
	if codec, found := work.settings["compression.type"]; found {
		check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	}
	producer := must(sarama.NewSyncProducer([]string{work.broker}, config))
	check(producer.SendMessages(saramaMessages(work.topic)()))
	check(producer.Close())
}

// Reads the input, and returns a function that makes messages of it. sarama cannot send a message twice.
func saramaMessages(topic string) func() []*sarama.ProducerMessage {
	var lines [][2]string
	eachLine(func(key, value string) { lines = append(lines, [2]string{key, value}) })
	return func() (messages []*sarama.ProducerMessage) {
		for _, line := range lines {
			messages = append(messages, &sarama.ProducerMessage{
				Topic: topic, Key: sarama.StringEncoder(line[0]), Value: sarama.StringEncoder(line[1]),
				Headers: []sarama.RecordHeader{{Key: []byte("from"), Value: []byte("sarama")}},
			})
		}
		return messages
	}
}

func saramaTransact(work job) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Transaction.ID = work.group
	config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer([]string{work.broker}, config))
	messages := saramaMessages(work.topic)
	for index, end := range []func() error{producer.AbortTxn, producer.CommitTxn} {
		check(producer.BeginTxn())
		check(producer.SendMessages(messages()))
		offsets := map[string][]*sarama.PartitionOffsetMetadata{work.topic: {{Partition: 0, Offset: int64(2 - index)}}}
		check(producer.AddOffsetsToTxn(offsets, work.group))
		check(end())
	}
	check(producer.Close())
}

type countingHandler struct {
	left   atomic.Int64
	finish func()
}

func (*countingHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*countingHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handler *countingHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		show(message.Key, message.Value, message.Headers[0].Key, message.Headers[0].Value)
		session.MarkMessage(message, "")
		if handler.left.Add(-1) == 0 {
			handler.finish()
		}
	}
	return nil
}

func saramaConsume(work job) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if work.settings["isolation.level"] == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group := must(sarama.NewConsumerGroup([]string{work.broker}, work.group, config))
	running, finish := context.WithCancel(context.Background())
	defer finish()
	handler := &countingHandler{finish: finish}
	handler.left.Store(int64(work.count))
	for running.Err() == nil {
		check(group.Consume(running, []string{work.topic}, handler))
	}
	check(group.Close())
}
