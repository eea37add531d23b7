package clients;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Many producers at once, none of which may have to retry. Prints the longest throttle time. */
final class Crowd {
  private Crowd() {}

  /** Takes the arguments that the README lists. */
  static void run(Map<String, Object> settings, String[] args) throws Exception {
    var bytes = new ByteArraySerializer();
    List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();
    while (producers.size() < Integer.parseInt(args[3])) {
      producers.add(new KafkaProducer<>(settings, bytes, bytes));
    }
    producers.forEach(producer -> producer.partitionsFor(args[2]));
    var record = new ProducerRecord<byte[], byte[]>(args[2], new byte[Integer.parseInt(args[5])]);
    List<Future<?>> sent = new ArrayList<>();
    for (int n = 0; n < Integer.parseInt(args[4]); n++) {
      producers.forEach(producer -> sent.add(producer.send(record)));
    }
    for (Future<?> future : sent) {
      future.get();
    }
    double retries = largest(producers, "record-retry-total");
    if (retries > 0) {
      throw new IllegalStateException("a producer sent " + retries + " records again");
    }
    System.out.println(largest(producers, "produce-throttle-time-max"));
  }

  private static double largest(List<KafkaProducer<byte[], byte[]>> producers, String name) {
    return producers.stream()
        .flatMap(producer -> producer.metrics().values().stream())
        .filter(metric -> metric.metricName().name().equals(name))
        .mapToDouble(metric -> (double) metric.metricValue())
        .filter(value -> !Double.isNaN(value))
        .max()
        .orElseThrow();
  }
}
