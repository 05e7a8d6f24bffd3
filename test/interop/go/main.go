// Drives franz-go, sarama and kafka-go (see ../clients.js for the arguments), and lends franz-go's codec to the tests.
// It also drives go-amqp.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
)

type job struct {
	broker, topic, group string
	count                int
	settings             map[string]string
}

func main() {
	if os.Args[1] == "codec" {
		serveCodec()
		return
	}
	if os.Args[1] == "amqp" {
		useAmqp(os.Args[2], os.Args[3])
		return
	}
	if os.Args[1] == "queue-rate" {
		measureQueue(os.Args[2], os.Args[3], must(strconv.Atoi(os.Args[4])), must(strconv.Atoi(os.Args[5])))
		return
	}
	if os.Args[1] == "registry" {
		useRegistry(os.Args[2], os.Args[3], os.Args[4], os.Args[5], os.Args[6:])
		return
	}
	work := job{broker: os.Args[3], topic: os.Args[4], settings: map[string]string{}}
	if os.Args[2] == "consume" {
		work.group, work.count = os.Args[5], must(strconv.Atoi(os.Args[6]))
	}
	if os.Args[2] == "transact" {
		work.group = os.Args[5]
	}
	for _, word := range os.Args[5:] {
		if name, value, found := strings.Cut(word, "="); found {
			work.settings[name] = value
		}
	}
	map[string]func(job){
		"franz-go produce": franzProduce,
		"franz-go consume": franzConsume,
		"sarama produce":   saramaProduce,
		"sarama consume":   saramaConsume,
		"sarama transact":  saramaTransact,
		"kafka-go consume": kafkaGoConsume,
	}[os.Args[1]+" "+os.Args[2]](work)
}

func eachLine(use func(key, value string)) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), "\t")
		use(key, value)
	}
}

func show(key, value, headerKey, headerValue []byte) {
	fmt.Printf("%s\t%s\t%s=%s\n", key, value, headerKey, headerValue)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[Value any](value Value, err error) Value {
	check(err)
	return value
}
