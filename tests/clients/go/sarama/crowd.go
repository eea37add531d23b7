package main

import (
	"sync"

	"github.com/IBM/sarama"
)

// crowd runs many producers at once. A request that times out shows in the log.
func crowd(config *sarama.Config, seeds []string, topic string, producers, records, size int) {
	config.Producer.Compression = sarama.CompressionNone
	value := sarama.ByteEncoder(make([]byte, size))
	var running sync.WaitGroup
	for range producers {
		producer, err := sarama.NewSyncProducer(seeds, config)
		check(err)
		messages := make([]*sarama.ProducerMessage, records)
		for n := range messages {
			messages[n] = &sarama.ProducerMessage{Topic: topic, Value: value}
		}
		running.Go(func() { check(producer.SendMessages(messages)) })
	}
	running.Wait()
}
