// Command kafkago creates or deletes a topic with kafka-go's oldest requests.
package main

import (
	"log"
	"os"

	"github.com/segmentio/kafka-go"
)

func main() {
	mode, address, topic := os.Args[1], os.Args[2], os.Args[3]
	conn, err := kafka.Dial("tcp", address)
	if err == nil && mode == "create" {
		err = conn.CreateTopics(kafka.TopicConfig{Topic: topic, NumPartitions: 2, ReplicationFactor: 1})
	} else if err == nil {
		err = conn.DeleteTopics(topic)
	}
	if err != nil {
		log.Fatal(err)
	}
}
