import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Each line has a reader's schema, a writer's schema and a payload of the writer's in hex, with tabs between them. It prints
 * Apache Avro's verdict on the pair, and the length that the payload has once Avro has decoded all of it and encoded it again.
 */
public class AvroJudge {
  public static void main(String[] args) throws IOException {
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = lines.readLine()) != null; ) {
      String[] parts = line.split("\t", -1);
      Schema reader = new Schema.Parser().parse(parts[0]);
      Schema writer = new Schema.Parser().parse(parts[1]);
      BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(parts[2]), null);
      Object value = new GenericDatumReader<>(writer).read(null, decoder);
      ByteArrayOutputStream again = new ByteArrayOutputStream();
      new GenericDatumWriter<>(writer).write(value, EncoderFactory.get().directBinaryEncoder(again, null));
      String verdict = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType().name();
      System.out.println(verdict + " " + (decoder.isEnd() ? again.size() : -1));
    }
  }
}
