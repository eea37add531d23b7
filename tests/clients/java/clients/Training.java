package clients;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import kafka.Kafka;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.Uuid;

/** Runs a broker and its clients once, so that the JVM can list the classes that they load. */
public final class Training {
  private static final String PROPERTIES =
      """
      node.id=1
      process.roles=broker,controller
      listeners=PLAINTEXT://%1$s,CONTROLLER://%2$s
      advertised.listeners=PLAINTEXT://%1$s
      controller.listener.names=CONTROLLER
      controller.quorum.voters=1@%2$s
      log.dirs=%3$s
      offsets.topic.num.partitions=1
      offsets.topic.replication.factor=1
      group.initial.rebalance.delay.ms=0
      group.coordinator.rebalance.protocols=classic,consumer
      """;

  private Training() {}

  /** Takes an empty folder. */
  public static void main(String[] args) throws Exception {
    String broker;
    String controller;
    InetAddress loopback = InetAddress.getByName("127.0.0.1");
    try (var first = new ServerSocket(0, 1, loopback);
        var second = new ServerSocket(0, 1, loopback)) {
      broker = "127.0.0.1:" + first.getLocalPort();
      controller = "127.0.0.1:" + second.getLocalPort();
    }
    Path config = Path.of(args[0], "server.properties");
    Files.writeString(config, PROPERTIES.formatted(broker, controller, Path.of(args[0], "data")));
    String[] format = {"format", "-t", Uuid.randomUuid().toString(), "-c", config.toString()};
    StorageTool.execute(format, System.out);
    new Thread(() -> Kafka.main(new String[] {config.toString()})).start();

    try (Admin admin = Admin.create(Map.of("bootstrap.servers", broker))) {
      admin.createTopics(List.of(new NewTopic("t", 3, (short) 1))).all().get();
    }
    Client.main(new String[] {"produce", broker, "t", "n", "10"});
    for (String protocol : List.of("classic", "consumer")) {
      String setting = "group.protocol=" + protocol;
      Client.main(new String[] {"consume", broker, "t", protocol, "10", setting});
    }
    System.exit(0);
  }
}
