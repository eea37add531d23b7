// Command sarama is the sarama client. The README lists its arguments.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

func main() {
	mode, seeds, topic, name := os.Args[1], strings.Split(os.Args[2], ","), os.Args[3], os.Args[4]
	count := number(os.Args[5])
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Producer.Compression = sarama.CompressionGZIP
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest

	if text := os.Getenv("KAFKA_VERSION"); text != "" {
		version, err := sarama.ParseKafkaVersion(text)
		check(err)
		config.Version = version
	}
	if mode == "crowd" {
		crowd(config, seeds, topic, number(name), count, number(os.Args[6]))
		return
	}
	if mode == "produce" {
		producer, err := sarama.NewSyncProducer(seeds, config)
		check(err)
		messages := make([]*sarama.ProducerMessage, count)
		for n := range messages {
			value := sarama.StringEncoder(fmt.Sprintf("%s-%d", name, n))
			messages[n] = &sarama.ProducerMessage{Topic: topic, Key: value, Value: value}
		}
		check(producer.SendMessages(messages))
		check(producer.Close())
		return
	}

	group, err := sarama.NewConsumerGroup(seeds, name, config)
	check(err)
	ctx, done := context.WithCancel(context.Background())
	handler := &printer{count: int64(count), done: done}
	for ctx.Err() == nil {
		err := group.Consume(ctx, []string{topic}, handler)
		if err != nil && slices.Contains(os.Args[6:], "again") {
			log.Print(err)
			time.Sleep(time.Second)
			continue
		}
		check(err)
	}
	check(group.Close())
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	check(err)
	return value
}

type printer struct {
	count int64
	seen  atomic.Int64
	done  context.CancelFunc
}

func (*printer) Setup(sarama.ConsumerGroupSession) error { return nil }

func (*printer) Cleanup(session sarama.ConsumerGroupSession) error {
	session.Commit()
	return nil
}

func (p *printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Printf("%s %s\n", message.Topic, message.Value)
		session.MarkMessage(message, "")
		if p.seen.Add(1) == p.count {
			p.done()
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
