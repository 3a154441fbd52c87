package com.flaredb.interop;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.util.Arrays;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.io.kafka.KafkaIO;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.transforms.Flatten;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Values;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.joda.time.Duration;

/**
 * {@code KafkaRoundTrip BROKER TOPIC OUTPUT BEAM_FLAGS...}: submits a job that writes the numbers
 * below 100 to a topic, and reads them back through fixed windows for as long as it runs.
 */
public final class KafkaRoundTrip {
  private KafkaRoundTrip() {}

  public static void main(String[] args) {
    String broker = args[0];
    String topic = args[1];
    String[] flags = Arrays.copyOfRange(args, 3, args.length);
    Pipeline pipeline = Pipeline.create(PipelineOptionsFactory.fromArgs(flags).create());
    pipeline
        .apply(GenerateSequence.from(0).to(100))
        .apply(MapElements.into(kvs(strings(), strings())).via(n -> KV.of("key" + n % 10, "" + n)))
        .apply(
            KafkaIO.<String, String>write()
                .withBootstrapServers(broker)
                .withTopic(topic)
                .withKeySerializer(StringSerializer.class)
                .withValueSerializer(StringSerializer.class));
    pipeline
        .apply(
            KafkaIO.<String, String>read()
                .withBootstrapServers(broker)
                .withTopic(topic)
                .withKeyDeserializer(StringDeserializer.class)
                .withValueDeserializer(StringDeserializer.class)
                .withConsumerConfigUpdates(
                    Map.of("auto.offset.reset", "earliest", "group.id", topic))
                .withLogAppendTime()
                .commitOffsetsInFinalize()
                .withoutMetadata())
        .apply(
            Window.<KV<String, String>>into(FixedWindows.of(Duration.standardSeconds(1)))
                // KafkaIO guesses an idle partition's watermark from the time of day.
                .withAllowedLateness(Duration.standardHours(1))
                .discardingFiredPanes())
        .apply(GroupByKey.create())
        .apply(Values.create())
        .apply(Flatten.iterables())
        .apply(ParDo.of(new AppendLines(args[2])));
    pipeline.run();
  }
}
