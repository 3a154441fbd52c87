package com.flaredb.interop;

import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.io.IOException;
import java.util.Arrays;
import org.apache.beam.model.pipeline.v1.ExternalTransforms.ExternalConfigurationPayload;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.coders.RowCoder;
import org.apache.beam.sdk.coders.StringUtf8Coder;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.schemas.Schema;
import org.apache.beam.sdk.schemas.SchemaTranslation;
import org.apache.beam.sdk.testing.TestStream;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.PTransform;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.util.CoderUtils;
import org.apache.beam.sdk.util.construction.External;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.Row;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.ByteString;
import org.joda.time.Duration;
import org.joda.time.Instant;

/** {@code CallPython SERVICE OUTPUT BEAM_FLAGS...}: has Python count the words of each window. */
public final class CallPython {
  private CallPython() {}

  public static void main(String[] args) throws IOException {
    String[] flags = Arrays.copyOfRange(args, 2, args.length);
    Pipeline pipeline = Pipeline.create(PipelineOptionsFactory.fromArgs(flags).create());
    pipeline
        .apply(
            TestStream.create(StringUtf8Coder.of())
                .advanceWatermarkTo(Instant.EPOCH)
                .addElements("to be or", "not to be")
                .advanceWatermarkTo(Instant.ofEpochSecond(10))
                .addElements("to do")
                .advanceWatermarkToInfinity())
        .apply(Window.into(FixedWindows.of(Duration.standardSeconds(10))))
        .apply(countWords(args[0]))
        .apply(MapElements.into(strings()).via(count -> count.getKey() + " " + count.getValue()))
        .apply(ParDo.of(new AppendLines(args[1])));
    pipeline.run().waitUntilFinish();
  }

  /** The request that Beam's PythonExternalTransform makes. */
  private static PTransform<PCollection<String>, PCollection<KV<String, Long>>> countWords(
      String service) throws IOException {
    Schema schema = Schema.builder().addStringField("constructor").build();
    Row row = Row.withSchema(schema).addValue("support.expansion.CountWords").build();
    byte[] payload =
        ExternalConfigurationPayload.newBuilder()
            .setSchema(SchemaTranslation.schemaToProto(schema, true))
            .setPayload(ByteString.copyFrom(CoderUtils.encodeToByteArray(RowCoder.of(schema), row)))
            .build()
            .toByteArray();
    return External.of("beam:transforms:python:fully_qualified_named", payload, service);
  }
}
