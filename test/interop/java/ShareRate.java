import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Prints how many records a second a share consumer gets and acknowledges: BROKER TOPIC GROUP COUNT. The time runs
 * from when it subscribes until its last acknowledgement has been answered.
 */
public class ShareRate {
  public static void main(String[] args) {
    Properties settings = Client.settingsOf(args[0], args);
    settings.put("group.id", args[2]);
    int count = Integer.parseInt(args[3]);
    try (var consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      long startNs = System.nanoTime();
      consumer.subscribe(List.of(args[1]));
      int seen = 0;
      while (seen < count) seen += consumer.poll(Duration.ofSeconds(1)).count();
      consumer.commitSync();
      if (seen != count) throw new IllegalStateException("It got " + seen + " records.");
      System.out.println("rate " + Math.round(count * 1e9 / (System.nanoTime() - startNs)));
    }
  }
}
