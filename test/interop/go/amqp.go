package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

var always = context.Background()

// Sends to a topic, receives from the queue of the same name, and prints what it saw as JSON.
func useAmqp(url, name string) {
	connection := must(amqp.Dial(always, url, &amqp.ConnOptions{IdleTimeout: time.Second, MaxFrameSize: 512}))
	session := must(connection.NewSession(always, nil))
	sender := must(session.NewSender(always, "/topics/"+name, nil))
	subject := "s"
	seen := map[string]any{}
	check(sender.Send(always, &amqp.Message{
		Data:                  [][]byte{[]byte("one "), []byte(strings.Repeat("x", 200_000))},
		Properties:            &amqp.MessageProperties{MessageID: uint64(7), Subject: &subject},
		ApplicationProperties: map[string]any{"small": int8(-1), "large": uint64(1 << 63), "id": amqp.UUID{1}},
	}, nil))
	check(sender.Send(always, &amqp.Message{Value: []int32{1, 2}}, nil))
	seen["tooLarge"] = sender.Send(always, amqp.NewMessage(make([]byte, 1_500_000)), nil).Error()

	// Only the server's heartbeats keep the connection open meanwhile.
	time.Sleep(1500 * time.Millisecond)
	second := amqp.ReceiverSettleModeSecond
	receiver := must(session.NewReceiver(always, "/queues/"+name, &amqp.ReceiverOptions{Credit: -1, SettlementMode: &second}))
	check(receiver.IssueCredit(10))
	first, other := must(receiver.Receive(always, nil)), must(receiver.Receive(always, nil))
	seen["sizes"] = []int{len(first.Data[0]), len(first.Data[1])}
	properties := first.ApplicationProperties
	seen["types"] = fmt.Sprintf("%T %T %T %T %T", first.Properties.MessageID, properties["small"], properties["large"], properties["id"], other.Value)
	check(receiver.AcceptMessage(always, first))
	check(receiver.ModifyMessage(always, other, &amqp.ModifyMessageOptions{DeliveryFailed: true}))
	again := must(receiver.Receive(always, nil))
	seen["deliveryCount"] = again.Header.DeliveryCount
	check(receiver.RejectMessage(always, again, &amqp.Error{Condition: "app:bad", Description: "from Go"}))
	check(receiver.DrainCredit(always, nil))

	_, err := session.NewReceiver(always, name, &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("a = 1")}})
	seen["selector"] = err.Error()
	check(receiver.Close(always))
	check(session.Close(always))
	check(connection.Close())
	check(json.NewEncoder(os.Stdout).Encode(seen))
}
