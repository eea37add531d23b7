package clients;

import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntPredicate;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own producer and consumer. */
public final class Client {
  private Client() {}

  /** Takes the arguments that the README lists. */
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", args[1]));
    Arrays.stream(args)
        .map(arg -> arg.split("=", 2))
        .filter(pair -> pair.length == 2)
        .forEach(pair -> settings.put(pair[0], pair[1]));
    switch (args[0]) {
      case "produce" -> produce(settings, args[2], args[3], n -> n < Integer.parseInt(args[4]), 0);
      case "steady" -> {
        Thread stdin = new Thread(Client::awaitEndOfInput);
        stdin.setDaemon(true);
        stdin.start();
        produce(settings, args[2], args[3], n -> stdin.isAlive(), 20);
      }
      case "crowd" -> Crowd.run(settings, args);
      default -> consume(settings, args[0], args[2], args[3], Integer.parseInt(args[4]));
    }
  }

  private static void awaitEndOfInput() {
    try {
      System.in.readAllBytes();
    } catch (IOException error) {
      fail(error);
    }
  }

  private static void produce(
      Map<String, Object> settings, String topic, String label, IntPredicate more, int pauseMs)
      throws InterruptedException {
    settings.putIfAbsent("compression.type", "gzip");
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(settings, text, text)) {
      for (int n = 0; more.test(n); n++) {
        String value = label + "-" + n;
        producer.send(
            new ProducerRecord<>(topic, value, value),
            (written, error) -> {
              if (error != null) {
                fail(error);
              }
              System.out.println(value);
            });
        if (n % 4 == 3) {
          Thread.sleep(pauseMs);
        }
      }
    }
  }

  private static void consume(
      Map<String, Object> settings, String mode, String topic, String group, int count) {
    settings.put("group.id", group);
    settings.putIfAbsent("auto.offset.reset", "earliest");
    var text = new StringDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, text, text)) {
      switch (mode) {
        case "pattern" -> consumer.subscribe(Pattern.compile(topic));
        case "regex" -> consumer.subscribe(new SubscriptionPattern(topic));
        default -> consumer.subscribe(List.of(topic));
      }
      for (int seen = 0; seen < count; ) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          System.out.println(record.topic() + " " + record.value());
          seen++;
        }
      }
      consumer.commitSync();
    }
  }

  private static void fail(Exception error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
