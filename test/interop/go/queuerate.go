package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

var payload = strings.Repeat("x", 200)

// For the benchmark. It sends `count` messages, and then receives and accepts them, with `window` under way at a time.
// It prints the seconds that each half took. The URL's scheme chooses the protocol.
func measureQueue(url, name string, count, window int) {
	send, receive := overHTTP(url, name, count, window)
	if strings.HasPrefix(url, "amqp") {
		send, receive = overAmqp(url, name, count, window)
	}
	for _, half := range []func(){send, receive} {
		began := time.Now()
		half()
		fmt.Println(time.Since(began).Seconds())
	}
}

func overAmqp(url, name string, count, window int) (func(), func()) {
	session := must(must(amqp.Dial(always, url, nil)).NewSession(always, nil))
	send := func() {
		sender := must(session.NewSender(always, name, nil))
		receipts := make([]amqp.SendReceipt, window)
		for index := range count + window {
			if index >= window {
				if _, isAccepted := must(receipts[index%window].Wait(always)).(*amqp.StateAccepted); !isAccepted {
					log.Fatal("A message was not accepted.")
				}
			}
			if index < count {
				receipts[index%window] = must(sender.SendWithReceipt(always, amqp.NewMessage([]byte(payload)), nil))
			}
		}
	}
	receive := func() {
		receiver := must(session.NewReceiver(always, name, &amqp.ReceiverOptions{Credit: int32(window)}))
		for range count {
			check(receiver.AcceptMessage(always, must(receiver.Receive(always, nil))))
		}
		// The server answers this once the outcomes are stored.
		check(receiver.Close(always))
	}
	return send, receive
}

func overHTTP(url, name string, count, window int) (func(), func()) {
	post := func(path string, body, answer any) {
		response := must(http.Post(url+path, "application/json", bytes.NewReader(must(json.Marshal(body)))))
		defer response.Body.Close()
		if response.StatusCode >= 300 {
			log.Fatal(path, " gave ", response.Status)
		}
		if response.StatusCode != http.StatusNoContent {
			check(json.NewDecoder(response.Body).Decode(answer))
		}
	}
	send := func() {
		records := make([]struct {
			Value string `json:"value"`
		}, window)
		for index := range records {
			records[index].Value = payload
		}
		for sent := 0; sent < count; sent += window {
			post("/v1/topics/"+name+"/records", map[string]any{"records": records}, &struct{}{})
		}
	}
	receive := func() {
		for received := 0; received < count; {
			var answer struct {
				Messages []struct{ Receipt, Value string }
			}
			post("/v1/queues/"+name+"/receive", map[string]int{"maxMessages": window}, &answer)
			var receipts []string
			for _, message := range answer.Messages {
				receipts = append(receipts, message.Receipt)
			}
			post("/v1/queues/"+name+"/ack", map[string]any{"receipts": receipts}, &struct{}{})
			received += len(receipts)
		}
	}
	return send, receive
}
