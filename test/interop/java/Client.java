import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client. See ../clients.js for the arguments. */
public class Client {
  public static void main(String[] args) throws Exception {
    Properties settings = settingsOf(args[1], args);
    if (args[0].equals("produce")) produce(settings, args[2]);
    else if (args[0].equals("transact")) transact(settings, args[2], args[3]);
    else consume(settings, args[2], args[3], Integer.parseInt(args[4]));
  }

  /** Every argument with an equals sign is a setting. */
  static Properties settingsOf(String broker, String[] args) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", broker);
    for (String word : args) {
      String[] parts = word.split("=", 2);
      if (parts.length == 2) settings.put(parts[0], parts[1]);
    }
    return settings;
  }

  static void produce(Properties settings, String topic) throws Exception {
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      send(producer, topic, lines());
    }
  }

  static void transact(Properties settings, String topic, String group) throws Exception {
    settings.put("transactional.id", group);
    List<String> lines = lines();
    Properties reading = (Properties) settings.clone();
    reading.put("group.id", group);
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer())) {
      producer.initTransactions();
      for (int offset : List.of(2, 1)) {
        producer.beginTransaction();
        send(producer, topic, lines);
        var offsets = Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(offset));
        producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
        if (offset == 1) producer.commitTransaction();
        else producer.abortTransaction();
      }
    }
  }

  static List<String> lines() {
    return new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList();
  }

  static void send(KafkaProducer<String, String> producer, String topic, List<String> lines) throws Exception {
    var results = lines.stream().map(line -> {
      String[] parts = line.split("\t", 2);
      var record = new ProducerRecord<>(topic, parts[0], parts[1]);
      record.headers().add("from", "java".getBytes(UTF_8));
      return producer.send(record);
    }).toList();
    for (var result : results) result.get();
  }

  static void consume(Properties settings, String topic, String group, int count) {
    if (!group.equals("-")) settings.put("group.id", group);
    settings.put("auto.offset.reset", "earliest");
    var output = new PrintStream(System.out, true, UTF_8);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      if (group.equals("-")) consumer.assign(List.of(new TopicPartition(topic, 0)));
      else if (topic.startsWith("^")) consumer.subscribe(new SubscriptionPattern(topic));
      else consumer.subscribe(List.of(topic));
      for (int left = count; left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          String from = new String(record.headers().lastHeader("from").value(), UTF_8);
          output.println(record.key() + "\t" + record.value() + "\tfrom=" + from);
          left--;
        }
      }
    }
  }
}
