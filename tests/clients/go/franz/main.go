// Command franz is the franz-go client. The README lists its arguments.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	mode, seeds, topic, name := os.Args[1], strings.Split(os.Args[2], ","), os.Args[3], os.Args[4]
	common := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	}
	common = append(common, login()...)
	if mode == "steady" {
		var closed atomic.Bool
		go func() {
			_, err := io.ReadAll(os.Stdin)
			check(err)
			closed.Store(true)
		}()
		produce(common, topic, name, func(int) bool { return !closed.Load() }, 20*time.Millisecond)
		return
	}
	count := number(os.Args[5])
	switch mode {
	case "produce":
		produce(common, topic, name, func(n int) bool { return n < count }, 0)
	case "crowd":
		crowd(common, topic, number(name), count, number(os.Args[6]))
	default:
		consume(append(common, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(name)), count)
	}
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	check(err)
	return value
}

func produce(options []kgo.Opt, topic, label string, more func(int) bool, pause time.Duration) {
	client, err := kgo.NewClient(options...)
	check(err)
	defer client.Close()
	for n := 0; more(n); n++ {
		value := fmt.Appendf(nil, "%s-%d", label, n)
		record := &kgo.Record{Topic: topic, Key: value, Value: value}
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
			check(err)
			fmt.Printf("%s\n", value)
		})
		if n%4 == 3 {
			time.Sleep(pause)
		}
	}
	check(client.Flush(context.Background()))
}

func consume(options []kgo.Opt, count int) {
	client, err := kgo.NewClient(options...)
	check(err)
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(context.Background())
		for _, failure := range fetches.Errors() {
			// The client reports that it has lost its membership, and joins again by itself.
			if lost := new(*kgo.ErrGroupSession); !errors.As(failure.Err, lost) {
				check(failure.Err)
			}
		}
		for _, record := range fetches.Records() {
			fmt.Printf("%s %s\n", record.Topic, record.Value)
			count--
		}
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
