package com.flaredb.interop;

import java.io.IOException;
import java.io.Writer;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.utils.Time;

/** {@code Broker DIRECTORY TOPIC...}: a one-node Kafka cluster on the loopback address. */
public final class Broker {
  private static final int PARTITIONS = 2;

  private Broker() {}

  public static void main(String[] args) throws Exception {
    Path directory = Path.of(args[0]);
    String address;
    String controller;
    try (ServerSocket first = freePort();
        ServerSocket second = freePort()) {
      address = "127.0.0.1:" + first.getLocalPort();
      controller = "127.0.0.1:" + second.getLocalPort();
    }
    Properties config = new Properties();
    config.put("node.id", "1");
    config.put("process.roles", "broker,controller");
    config.put("listeners", "PLAINTEXT://" + address + ",CONTROLLER://" + controller);
    config.put("controller.listener.names", "CONTROLLER");
    config.put("controller.quorum.voters", "1@" + controller);
    config.put("log.dirs", directory.resolve("logs").toString());
    config.put("log.cleaner.enable", "false");
    config.put("log.message.timestamp.type", "LogAppendTime");
    config.put("offsets.topic.num.partitions", "1");
    config.put("offsets.topic.replication.factor", "1");

    Path file = directory.resolve("server.properties");
    try (Writer writer = Files.newBufferedWriter(file)) {
      config.store(writer, null);
    }
    String[] format = {"format", "--config=" + file, "--cluster-id=" + Uuid.randomUuid()};
    StorageTool.execute(format, System.err);
    new KafkaRaftServer(KafkaConfig.fromProps(config), Time.SYSTEM).startup();

    try (Admin admin = Admin.create(Map.of("bootstrap.servers", address))) {
      Stream<NewTopic> topics =
          Stream.of(args).skip(1).map(name -> new NewTopic(name, PARTITIONS, (short) 1));
      admin.createTopics(topics.collect(Collectors.toList())).all().get();
    }
    System.out.println(address);
  }

  private static ServerSocket freePort() throws IOException {
    return new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
  }
}
