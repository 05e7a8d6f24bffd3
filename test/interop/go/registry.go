package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

type orderValue struct {
	ID   int64  `json:"id"`
	Note string `json:"note,omitempty"`
}

// Drives franz-go's sr. See ../registry.test.js for the arguments.
func useRegistry(action, url, broker, format string, rest []string) {
	ctx := context.Background()
	registry := must(sr.NewClient(sr.URLs(url), sr.BasicAuth("user", os.Getenv("REGISTRY_KEY"))))
	var header sr.ConfluentHeader
	if action == "consume" {
		client := must(kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(rest[0])))
		defer client.Close()
		for left := must(strconv.Atoi(rest[1])); left > 0; {
			client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
				id, payload, err := header.DecodeID(record.Value)
				check(err)
				schemaType := must(registry.SchemaByID(ctx, id)).Type
				if schemaType == sr.TypeProtobuf {
					_, payload, err = header.DecodeIndex(payload, 1)
					check(err)
				}
				fmt.Println(string(must(json.Marshal(decodeOrder(schemaType, payload)))))
				left--
			})
		}
		return
	}

	schemaType := map[string]sr.SchemaType{"AVRO": sr.TypeAvro, "JSON": sr.TypeJSON, "PROTOBUF": sr.TypeProtobuf}[format]
	client := must(kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(rest[0])))
	defer client.Close()
	for version, value := range []orderValue{{ID: 1}, {ID: 2, Note: "é"}} {
		registered := must(registry.CreateSchema(ctx, rest[0]+"-value", sr.Schema{Schema: rest[1+version], Type: schemaType}))
		options := []sr.EncodingOpt{sr.EncodeFn(func(any) ([]byte, error) { return encodeOrder(schemaType, value), nil })}
		if schemaType == sr.TypeProtobuf {
			options = append(options, sr.Index(0))
		}
		var serde sr.Serde
		serde.Register(registered.ID, orderValue{}, options...)
		check(client.ProduceSync(ctx, &kgo.Record{Value: serde.MustEncode(value)}).FirstErr())
	}
	_, err := registry.CreateSchema(ctx, rest[0]+"-value", sr.Schema{Schema: rest[3], Type: schemaType})
	var refusal *sr.ResponseError
	if errors.As(err, &refusal) {
		fmt.Println(refusal.StatusCode)
	}
}

// sr leaves payloads to its user. These have a whole number, and from the second version on, a string.
func encodeOrder(schemaType sr.SchemaType, value orderValue) []byte {
	if schemaType == sr.TypeJSON {
		return must(json.Marshal(value))
	}
	id, noteStart := binary.AppendVarint(nil, value.ID), binary.AppendVarint(nil, int64(len(value.Note)))
	if schemaType == sr.TypeProtobuf {
		id, noteStart = []byte{0x08, byte(value.ID)}, []byte{0x12, byte(len(value.Note))}
	}
	if value.Note == "" {
		return id
	}
	return append(append(id, noteStart...), value.Note...)
}

func decodeOrder(schemaType sr.SchemaType, payload []byte) (value orderValue) {
	switch schemaType {
	case sr.TypeJSON:
		check(json.Unmarshal(payload, &value))
	case sr.TypeProtobuf:
		value = orderValue{int64(payload[1]), string(payload[min(4, len(payload)):])}
	default:
		value.ID, _ = binary.Varint(payload)
		value.Note = string(payload[min(2, len(payload)):])
	}
	return value
}
