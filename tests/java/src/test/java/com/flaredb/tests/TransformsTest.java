package com.flaredb.tests;

import static java.util.stream.Collectors.toList;
import static org.apache.beam.sdk.values.TypeDescriptors.integers;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.StreamSupport;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.coders.BigEndianIntegerCoder;
import org.apache.beam.sdk.coders.KvCoder;
import org.apache.beam.sdk.coders.NullableCoder;
import org.apache.beam.sdk.coders.SerializableCoder;
import org.apache.beam.sdk.coders.StringUtf8Coder;
import org.apache.beam.sdk.coders.VarIntCoder;
import org.apache.beam.sdk.io.FileIO;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.schemas.Schema;
import org.apache.beam.sdk.schemas.transforms.Group;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.transforms.Combine;
import org.apache.beam.sdk.transforms.Count;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.Flatten;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.Mean;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Redistribute;
import org.apache.beam.sdk.transforms.Reshuffle;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.transforms.Values;
import org.apache.beam.sdk.transforms.View;
import org.apache.beam.sdk.transforms.WithKeys;
import org.apache.beam.sdk.transforms.join.CoGbkResult;
import org.apache.beam.sdk.transforms.join.CoGroupByKey;
import org.apache.beam.sdk.transforms.join.KeyedPCollectionTuple;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.PCollectionList;
import org.apache.beam.sdk.values.PCollectionTuple;
import org.apache.beam.sdk.values.PCollectionView;
import org.apache.beam.sdk.values.Row;
import org.apache.beam.sdk.values.TupleTag;
import org.apache.beam.sdk.values.TupleTagList;
import org.joda.time.Instant;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Beam's core transforms. Many share a job, because each job starts a JVM. */
class TransformsTest {
  private static final TupleTag<Integer> LEFT = new TupleTag<>("left") {};
  private static final TupleTag<String> RIGHT = new TupleTag<>("right") {};

  @Test
  void coreTransforms() {
    Pipeline pipeline = Server.shared().pipeline();
    PCollection<KV<String, Integer>> pairs =
        pipeline.apply("Pairs", Create.of(KV.of("a", 1), KV.of("a", 2), KV.of("b", 3)));
    PCollection<Integer> numbers = pairs.apply("Numbers", Values.create());
    PCollection<Integer> none = pipeline.apply("None", Create.empty(VarIntCoder.of()));

    taggedOutputs(numbers);
    sideInputs(pairs, numbers, none);
    groupsAndCombines(pairs, numbers, none);
    flattens(pairs, numbers);
    rows(pipeline);
    Jobs.succeed(pipeline);
  }

  @Test
  void splittableDoFnsFilesAndLargeInputs(@TempDir Path dir) {
    Pipeline pipeline = Server.shared().pipeline();
    PCollection<Long> offsets =
        pipeline.apply("Sizes", Create.of(1000L, 0L)).apply(ParDo.of(new Offsets()));
    PAssert.that(offsets).containsInAnyOrder(LongStream.range(0, 1000).boxed().collect(toList()));

    PCollection<String> readBack =
        offsets
            .apply(MapElements.into(strings()).via(offset -> "línea " + offset))
            .apply(TextIO.write().to(dir + "/out").withNumShards(3).withOutputFilenames())
            .getPerDestinationOutputFilenames()
            .apply(Values.create())
            .apply(FileIO.matchAll())
            .apply(FileIO.readMatches())
            .apply(TextIO.readFiles());
    PAssert.that(readBack)
        .containsInAnyOrder(IntStream.range(0, 1000).mapToObj(i -> "línea " + i).collect(toList()));

    PCollection<Integer> literalLengths =
        pipeline
            .apply("Literals", Create.of("x".repeat(5 << 20), "y".repeat(3 << 20)))
            .apply("Shuffle", Reshuffle.viaRandomKey())
            .apply("Length", MapElements.into(integers()).via(String::length));
    PAssert.that(literalLengths).containsInAnyOrder(5 << 20, 3 << 20);

    hotKey(pipeline);
    Jobs.succeed(pipeline);
  }

  private static void taggedOutputs(PCollection<Integer> numbers) {
    TupleTag<Integer> unused = new TupleTag<>("unused") {};
    PCollectionTuple outputs =
        numbers.apply(
            ParDo.of(new OddOrEven()).withOutputTags(LEFT, TupleTagList.of(RIGHT).and(unused)));
    PAssert.that("odd", outputs.get(LEFT)).containsInAnyOrder(1, 3);
    PAssert.that("even", outputs.get(RIGHT)).containsInAnyOrder("even 2");
    PAssert.that("unused tag", outputs.get(unused)).empty();
  }

  private static void sideInputs(
      PCollection<KV<String, Integer>> pairs,
      PCollection<Integer> numbers,
      PCollection<Integer> none) {
    PCollectionView<Integer> singleton =
        numbers.apply("Singleton", Sum.integersGlobally().asSingletonView());
    PCollectionView<Integer> fallback =
        none.apply("Fallback", View.<Integer>asSingleton().withDefaultValue(-1));
    PCollectionView<Iterable<Integer>> iterable = numbers.apply(View.asIterable());
    PCollectionView<List<Integer>> list = numbers.apply("List", View.asList());
    PCollectionView<List<Integer>> indexed =
        numbers.apply("Indexed", View.<Integer>asList().withRandomAccess());
    PCollectionView<Map<String, Integer>> map =
        pairs.apply("ForMap", Sum.integersPerKey()).apply(View.asMap());
    PCollectionView<Map<String, Iterable<Integer>>> multimap = pairs.apply(View.asMultimap());

    var describe =
        new DoFn<Integer, String>() {
          @ProcessElement
          public void process(ProcessContext context) {
            List<Integer> byIndex = context.sideInput(indexed);
            Map<String, Iterable<Integer>> groups = context.sideInput(multimap);
            context.output("singleton " + context.sideInput(singleton));
            context.output("fallback " + context.sideInput(fallback));
            context.output("iterable " + sorted(context.sideInput(iterable)));
            context.output("list " + sorted(context.sideInput(list)));
            context.output(
                "indexed " + sorted(List.of(byIndex.get(2), byIndex.get(0), byIndex.get(1))));
            context.output("map " + new TreeMap<>(context.sideInput(map)));
            context.output(
                "multimap " + sorted(groups.keySet()) + sorted(groups.get("a")) + groups.get("z"));
          }
        };
    PCollection<String> seen =
        numbers
            .getPipeline()
            .apply("Once", Create.of(0))
            .apply(
                "ReadViews",
                ParDo.of(describe)
                    .withSideInputs(singleton, fallback, iterable, list, indexed, map, multimap));
    PAssert.that("views", seen)
        .containsInAnyOrder(
            "singleton 6",
            "fallback -1",
            "iterable [1, 2, 3]",
            "list [1, 2, 3]",
            "indexed [1, 2, 3]",
            "map {a=3, b=3}",
            "multimap [a, b][1, 2]null");
  }

  private static void groupsAndCombines(
      PCollection<KV<String, Integer>> pairs,
      PCollection<Integer> numbers,
      PCollection<Integer> none) {
    PAssert.that("groups", describeGroups("Groups", pairs.apply("Group", GroupByKey.create())))
        .containsInAnyOrder("a [1, 2]", "b [3]");
    PCollection<KV<Integer, Iterable<Integer>>> byOpaqueKey =
        numbers
            .apply("Parity", WithKeys.of((Integer n) -> n == 2 ? null : n % 2))
            .setCoder(
                KvCoder.of(
                    NullableCoder.of(BigEndianIntegerCoder.of()),
                    SerializableCoder.of(Integer.class)))
            .apply("GroupOpaque", GroupByKey.create());
    PAssert.that("opaque coders", describeGroups("Opaque", byOpaqueKey))
        .containsInAnyOrder("1 [1, 3]", "null [2]");

    PAssert.that("mean", pairs.apply(Mean.perKey()))
        .containsInAnyOrder(List.of(KV.of("a", 1.5), KV.of("b", 3.0)));
    Combine.PerKey<String, Integer, Integer> sum = Sum.integersPerKey();
    PAssert.that("fanout", pairs.apply("Fanout", sum.withHotKeyFanout(3)))
        .containsInAnyOrder(List.of(KV.of("a", 3), KV.of("b", 3)));
    PAssert.thatSingleton("count of nothing", none.apply(Count.globally())).isEqualTo(0L);

    PCollection<KV<String, String>> names =
        pairs.getPipeline().apply("Names", Create.of(KV.of("a", "Ann"), KV.of("c", "Cy")));
    PCollection<String> joined =
        KeyedPCollectionTuple.of(LEFT, pairs)
            .and(RIGHT, names)
            .apply(CoGroupByKey.create())
            .apply(
                "Joined",
                MapElements.into(strings())
                    .via(
                        row ->
                            row.getKey()
                                + sorted(row.getValue().getAll(LEFT))
                                + sorted(row.getValue().getAll(RIGHT))));
    PAssert.that("join", joined).containsInAnyOrder("a[1, 2][Ann]", "b[3][]", "c[][Cy]");
  }

  private static void flattens(
      PCollection<KV<String, Integer>> pairs, PCollection<Integer> numbers) {
    Pipeline pipeline = numbers.getPipeline();
    PCollection<Integer> bigEndian =
        pipeline
            .apply("BigEndian", Create.of(300).withCoder(BigEndianIntegerCoder.of()))
            .apply("Stored", Redistribute.arbitrarily());
    PCollection<Integer> mixed =
        PCollectionList.of(numbers)
            .and(bigEndian)
            .and(numbers)
            .apply("Mixed", Flatten.pCollections())
            .setCoder(NullableCoder.of(VarIntCoder.of()));
    PCollection<Integer> chained =
        PCollectionList.of(bigEndian).and(mixed).apply("Chained", Flatten.pCollections());
    PAssert.that("mixed coders", chained).containsInAnyOrder(1, 1, 2, 2, 3, 3, 300, 300);

    PCollection<KV<String, Iterable<Integer>>> groups =
        PCollectionList.of(pairs.apply("GroupOnce", GroupByKey.create()))
            .and(pairs.apply(Reshuffle.of()).apply("GroupAgain", GroupByKey.create()))
            .apply("OfGroups", Flatten.pCollections());
    PAssert.that("groups into flatten", describeGroups("Flattened", groups))
        .containsInAnyOrder("a [1, 2]", "a [1, 2]", "b [3]", "b [3]");

    PCollection<String> nothing =
        PCollectionList.<String>empty(pipeline)
            .apply("OfNothing", Flatten.pCollections())
            .setCoder(StringUtf8Coder.of());
    PAssert.that("no inputs", nothing).empty();
  }

  private static void rows(Pipeline pipeline) {
    Schema schema =
        Schema.builder()
            .addStringField("user")
            .addInt64Field("amount")
            .addNullableField("note", Schema.FieldType.STRING)
            .addArrayField("scores", Schema.FieldType.DOUBLE)
            .addFloatField("weight")
            .addDateTimeField("at")
            .build();
    Instant at = Instant.ofEpochMilli(1234);
    List<Row> orders =
        List.of(
            Row.withSchema(schema).addValues("ann", 5L, null, List.of(0.5), 1f, at).build(),
            Row.withSchema(schema).addValues("ann", -7L, "é", List.of(), 2f, at).build(),
            Row.withSchema(schema).addValues("bob", 1L << 40, "", List.of(1.0), 3f, at).build());
    PCollection<Row> rows =
        pipeline
            .apply("Rows", Create.of(orders).withRowSchema(schema))
            .apply("StoreRows", Redistribute.arbitrarily());
    PAssert.that("rows", rows).containsInAnyOrder(orders);

    PCollection<String> totals =
        rows.apply(Group.<Row>byFieldNames("user").aggregateField("amount", Sum.ofLongs(), "sum"))
            .apply(
                "Totals",
                MapElements.into(strings())
                    .via(
                        row ->
                            row.getRow("key").getString("user")
                                + " "
                                + row.getRow("value").getInt64("sum")));
    PAssert.that("rows by field", totals).containsInAnyOrder("ann -2", "bob " + (1L << 40));
  }

  /** 20,000 values a side, and 20 MB in all: more than one message should hold. */
  private static void hotKey(Pipeline pipeline) {
    PCollection<Long> ids = pipeline.apply(GenerateSequence.from(0).to(20_000));
    PCollection<KV<String, Integer>> left =
        ids.apply("Left", MapElements.into(integers()).via(Long::intValue))
            .apply("KeyLeft", WithKeys.of("hot"));
    PCollection<KV<String, String>> right =
        ids.apply("Right", MapElements.into(strings()).via(id -> "v".repeat(1000)))
            .apply("KeyRight", WithKeys.of("hot"));
    PCollection<String> passes =
        KeyedPCollectionTuple.of(LEFT, left)
            .and(RIGHT, right)
            .apply(CoGroupByKey.create())
            .apply(ParDo.of(new IterateTwice()));
    PAssert.that("hot key", passes).containsInAnyOrder("199990000 20000000", "199990000 20000000");
  }

  private static <K> PCollection<String> describeGroups(
      String name, PCollection<KV<K, Iterable<Integer>>> groups) {
    return groups.apply(
        name,
        MapElements.into(strings()).via(group -> group.getKey() + " " + sorted(group.getValue())));
  }

  static <T> List<T> sorted(Iterable<T> values) {
    return StreamSupport.stream(values.spliterator(), false).sorted().collect(toList());
  }

  private static final class OddOrEven extends DoFn<Integer, Integer> {
    @ProcessElement
    public void process(@Element Integer number, MultiOutputReceiver outputs) {
      if (number % 2 == 1) {
        outputs.get(LEFT).output(number);
      } else {
        outputs.get(RIGHT).output("even " + number);
      }
    }
  }

  private static final class IterateTwice extends DoFn<KV<String, CoGbkResult>, String> {
    @ProcessElement
    public void process(@Element KV<String, CoGbkResult> group, OutputReceiver<String> output) {
      for (int pass = 0; pass < 2; pass++) {
        long sum = 0;
        long length = 0;
        for (int id : group.getValue().getAll(LEFT)) {
          sum += id;
        }
        for (String value : group.getValue().getAll(RIGHT)) {
          length += value.length();
        }
        output.output(sum + " " + length);
      }
    }
  }
}
