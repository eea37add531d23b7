package main

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const produceKey = 0

// noTimeOut ends the program if a Produce gets no answer.
type noTimeOut struct{}

func (noTimeOut) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, outcome kgo.BrokerE2E) {
	if key == produceKey {
		check(outcome.Err())
	}
}

// crowd runs many producers at once. Each sends an empty record, since franz-go keeps one request
// in flight until it has an answer, and then its records in a request each.
func crowd(options []kgo.Opt, topic string, producers, records, size int) {
	options = append(options,
		kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(size+1000)),
		kgo.WithHooks(noTimeOut{}))
	value := make([]byte, size)
	var running sync.WaitGroup
	for range producers {
		client, err := kgo.NewClient(options...)
		check(err)
		running.Go(func() {
			ctx := context.Background()
			check(client.ProduceSync(ctx, kgo.StringRecord("")).FirstErr())
			batch := make([]*kgo.Record, records)
			for n := range batch {
				batch[n] = kgo.SliceRecord(value)
			}
			check(client.ProduceSync(ctx, batch...).FirstErr())
		})
	}
	running.Wait()
}
