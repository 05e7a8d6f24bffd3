package main

import (
	"context"

	"github.com/segmentio/kafka-go"
)

func kafkaGoConsume(work job) {
	config := kafka.ReaderConfig{Brokers: []string{work.broker}, Topic: work.topic, GroupID: work.group}
	reader := kafka.NewReader(config)
	for range work.count {
		message := must(reader.ReadMessage(context.Background()))
		show(message.Key, message.Value, []byte(message.Headers[0].Key), message.Headers[0].Value)
	}
	check(reader.Close())
}
