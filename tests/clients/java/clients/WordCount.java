package clients;

import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** Counts words, through a repartition topic and a state store. */
public final class WordCount {
  private WordCount() {}

  /** Takes BOOTSTRAP APPLICATION INPUT OUTPUT STATE_DIR GUARANTEE KEY=VALUE. Ends with stdin. */
  public static void main(String[] args) throws Exception {
    var settings = new Properties();
    settings.put("bootstrap.servers", args[0]);
    settings.put("application.id", args[1]);
    settings.put("state.dir", args[4]);
    settings.put("processing.guarantee", args[5]);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    // A Streams member does not leave its group, so the next run waits for this long.
    settings.put("session.timeout.ms", "6000");
    settings.put("heartbeat.interval.ms", "1000");

    Arrays.stream(args, 6, args.length)
        .map(arg -> arg.split("=", 2))
        .forEach(pair -> settings.put(pair[0], pair[1]));

    var builder = new StreamsBuilder();
    builder
        .<String, String>stream(args[2])
        .flatMapValues(line -> List.of(line.split(" ")))
        .groupBy((key, word) -> word)
        .count()
        .toStream()
        .mapValues((word, count) -> word + "=" + count)
        .to(args[3]);
    try (var streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      System.in.readAllBytes();
    }
  }
}
