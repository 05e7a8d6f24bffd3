import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A share consumer: BROKER TOPICS GROUP COUNT [SETTING=VALUE...]. It prints each value and its delivery count. A value
 * that is "reject" is rejected, "fail" is always released, "release" is released once, and "renew" is renewed once.
 */
public class Share {
  public static void main(String[] args) {
    Properties settings = Client.settingsOf(args[0], args);
    settings.put("group.id", args[2]);
    settings.put("share.acknowledgement.mode", "explicit");
    Set<Long> renewed = new HashSet<>();
    try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[1].split(",")));
      for (int left = Integer.parseInt(args[3]); left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          short deliveries = record.deliveryCount().get();
          System.out.println(record.value() + " " + deliveries);
          consumer.acknowledge(record, switch (record.value()) {
            case "reject" -> AcknowledgeType.REJECT;
            case "fail" -> AcknowledgeType.RELEASE;
            case "release" -> deliveries == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
            case "renew" -> renewed.add(record.offset()) ? AcknowledgeType.RENEW : AcknowledgeType.ACCEPT;
            default -> AcknowledgeType.ACCEPT;
          });
          left--;
        }
      }
    }
  }
}
