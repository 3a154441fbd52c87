package com.flaredb.nexmark;

import static java.util.stream.Collectors.toList;

import com.fasterxml.jackson.databind.JsonNode;
import com.flaredb.benchmarks.LineFiles;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.beam.sdk.nexmark.NexmarkUtils;
import org.apache.beam.sdk.nexmark.model.BidsPerSession;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.transforms.windowing.GlobalWindow;
import org.apache.beam.sdk.transforms.windowing.PaneInfo;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Instant;

/** Writes a query's results, and reads back the part of them that the Beam model fixes. */
final class Results {
  private Results() {}

  static void write(PCollection<?> results, int query, Path dir) {
    results
        .apply("Format", ParDo.of(new Format()))
        .apply("Write", ParDo.of(new LineFiles(prefix(query, dir))));
  }

  /** Sorted lines: a value, and then a tab, its timestamp and its window if those are fixed. */
  static List<String> read(int query, Path dir) throws IOException {
    List<Row> rows = LineFiles.read(prefix(query, dir)).stream().map(Row::new).collect(toList());
    List<String> lines = new ArrayList<>();
    switch (query) {
      // A match has the timestamp of whichever of its two events arrived last.
      case 3:
        rows.forEach(row -> lines.add(row.value));
        break;
      // A runner may fire after any number of a seller's auctions. The last pane has them all.
      case 6:
        rows.sort(Comparator.comparingLong(row -> row.pane));
        Map<Long, String> last = new HashMap<>();
        for (Row row : rows) {
          last.put(row.json().get("seller").asLong(), row.value);
        }
        lines.addAll(last.values());
        break;
      // Panes fire by processing time. Between them they count each bid once.
      case 12:
        Map<Long, Long> totals = new HashMap<>();
        for (Row row : rows) {
          JsonNode pane = row.json();
          totals.merge(
              pane.get("personId").asLong(), pane.get("bidsPerSession").asLong(), Long::sum);
        }
        totals.forEach((bidder, bids) -> lines.add(new BidsPerSession(bidder, bids).toString()));
        break;
      default:
        rows.forEach(row -> lines.add(row.value + "\t" + row.when));
    }
    lines.sort(null);
    return lines;
  }

  private static Path prefix(int query, Path dir) {
    return dir.resolve("results" + query);
  }

  private static final class Format extends DoFn<Object, String> {
    @ProcessElement
    public void process(
        @Element Object value,
        @Timestamp Instant timestamp,
        BoundedWindow window,
        PaneInfo pane,
        OutputReceiver<String> output) {
      String where = window instanceof GlobalWindow ? "the global window" : window.toString();
      output.output(value + "\t" + timestamp.getMillis() + " in " + where + "\t" + pane.getIndex());
    }
  }

  private static final class Row {
    final String value;
    final String when;
    final long pane;

    Row(String line) {
      String[] fields = line.split("\t");
      value = fields[0];
      when = fields[1];
      pane = Long.parseLong(fields[2]);
    }

    JsonNode json() throws IOException {
      return NexmarkUtils.MAPPER.readTree(value);
    }
  }
}
