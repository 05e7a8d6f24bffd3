package main

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func franzProduce(work job) {
	options := []kgo.Opt{kgo.SeedBrokers(work.broker), kgo.DefaultProduceTopic(work.topic)}
	codecs := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	if codec, found := codecs[work.settings["compression.type"]]; found {
		options = append(options, kgo.ProducerBatchCompression(codec))
	}
	client := must(kgo.NewClient(options...))
	defer client.Close()
	var records []*kgo.Record
	eachLine(func(key, value string) {
		record := kgo.KeyStringRecord(key, value)
		record.Headers = []kgo.RecordHeader{{Key: "from", Value: []byte("franz-go")}}
		records = append(records, record)
	})
	check(client.ProduceSync(context.Background(), records...).FirstErr())
}

func franzConsume(work job) {
	seeds := kgo.SeedBrokers(strings.Split(work.broker, ",")...)
	options := []kgo.Opt{seeds, kgo.ConsumerGroup(work.group), kgo.ConsumeTopics(work.topic)}
	if work.settings["group.protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if work.settings["isolation.level"] == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := must(kgo.NewClient(options...))
	defer client.Close()
	for left := work.count; left > 0; {
		fetches := client.PollRecords(context.Background(), left)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			show(record.Key, record.Value, []byte(record.Headers[0].Key), record.Headers[0].Value)
			left--
		})
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}
