import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.concurrent.Callable;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Uses a topic and a queue of one name through Qpid JMS, and prints what it sees. Its arguments are the URL, a key and the name. */
public class Jms {
  public static void main(String[] args) throws Exception {
    JmsConnectionFactory factory = new JmsConnectionFactory(args[0]);
    refused("login", () -> factory.createConnection("any", "wrong").createSession());
    try (Connection connection = factory.createConnection("any", args[1])) {
      connection.start();
      Session session = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
      Queue queue = session.createQueue(args[2]);
      MessageProducer producer = session.createProducer(queue);
      bodies(session, queue, producer);
      delivery(connection, session, queue, producer);
      shortLivedConsumers(factory, args[1], session, queue, producer);
      refused("transaction", () -> connection.createSession(Session.SESSION_TRANSACTED));
      refused("selector", () -> session.createConsumer(queue, "a = 1"));
      refused("topic", () -> session.createConsumer(session.createTopic(args[2])));
      refused("temporary", session::createTemporaryQueue);
      refused("browser", () -> session.createBrowser(queue).getEnumeration());
      refused("missing", () -> session.createConsumer(session.createQueue("missing")));
    }
    System.exit(0);
  }

  static void bodies(Session session, Queue queue, MessageProducer producer) throws JMSException {
    TextMessage text = session.createTextMessage("h\u00e9llo");
    text.setShortProperty("small", (short) 3);
    text.setStringProperty("city", "Lyon");
    text.setJMSCorrelationID("c1");
    text.setJMSType("greeting");
    BytesMessage bytes = session.createBytesMessage();
    bytes.writeInt(7);
    MapMessage map = session.createMapMessage();
    map.setLong("count", 1L << 60);
    StreamMessage stream = session.createStreamMessage();
    stream.writeDouble(0.5);
    for (Message message : new Message[] {text, bytes, map, stream, session.createObjectMessage("object"), session.createMessage()})
      producer.send(message);

    try (MessageConsumer consumer = session.createConsumer(queue)) {
      TextMessage first = (TextMessage) consumer.receive(10_000);
      show("text", first.getText(), first.getObjectProperty("small").getClass().getSimpleName(), first.getJMSCorrelationID(),
          first.getJMSType(), first.getJMSMessageID().equals(text.getJMSMessageID()), first.getJMSRedelivered());
      show("others", ((BytesMessage) consumer.receive(10_000)).readInt(), ((MapMessage) consumer.receive(10_000)).getLong("count"),
          ((StreamMessage) consumer.receive(10_000)).readDouble(), ((ObjectMessage) consumer.receive(10_000)).getObject());
      consumer.receive(10_000).acknowledge();
      show("drained", consumer.receiveNoWait());
    }
  }

  static void delivery(Connection connection, Session session, Queue queue, MessageProducer producer) throws Exception {
    producer.setDeliveryDelay(2000);
    producer.send(session.createTextMessage("delayed"));
    producer.setDeliveryDelay(0);
    producer.send(session.createTextMessage("low"), Message.DEFAULT_DELIVERY_MODE, 1, 0);
    producer.send(session.createTextMessage("usual"));
    // A producer without a destination makes a link for each that it sends to.
    session.createProducer(null).send(queue, session.createTextMessage("high"), Message.DEFAULT_DELIVERY_MODE, 9, 60_000);
    try (Session abandoned = connection.createSession(Session.CLIENT_ACKNOWLEDGE)) {
      show("first", abandoned.createConsumer(queue).receive(10_000).getBody(String.class));
    }
    try (MessageConsumer consumer = connection.createSession().createConsumer(queue)) {
      for (int count = 0; count < 4; count++) {
        Message message = consumer.receive(10_000);
        show(message.getBody(String.class), message.getJMSPriority(), System.currentTimeMillis() >= message.getJMSDeliveryTime(),
            count == 0 && message.getJMSRedelivered());
      }
    }
  }

  /** Each fetches all the messages ahead, and there are more of them than a message has attempts. */
  static void shortLivedConsumers(JmsConnectionFactory factory, String key, Session session, Queue queue, MessageProducer producer) throws JMSException {
    for (int count = 0; count < 7; count++) producer.send(session.createTextMessage("job"));
    int firstDeliveries = 0;
    for (int count = 0; count < 7; count++) {
      try (Connection connection = factory.createConnection("any", key)) {
        connection.start();
        Message message = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue).receive(10_000);
        message.acknowledge();
        if (!message.getJMSRedelivered()) firstDeliveries++;
      }
    }
    show("short-lived", firstDeliveries);
  }

  static void refused(String what, Callable<?> attempt) throws Exception {
    try {
      attempt.call();
      show(what, "was allowed");
    } catch (JMSException refusal) {
      show(what, refusal.getMessage());
    }
  }

  static void show(String what, Object... values) {
    System.out.println(what + "\t" + java.util.Arrays.toString(values));
  }
}
