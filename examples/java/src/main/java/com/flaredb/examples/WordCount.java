package com.flaredb.examples;

import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.FileIO;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.io.fs.EmptyMatchTreatment;
import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.Validation.Required;
import org.apache.beam.sdk.transforms.Count;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.values.TypeDescriptors;

/**
 * Counts the words of text files, and writes a line {@code word: count} for each.
 *
 * <pre>{@code --runner=FlareRunner --input='docs/*.md' --output=counts}</pre>
 */
public final class WordCount {
  private WordCount() {}

  /** The example's own command-line options. */
  public interface Options extends PipelineOptions {
    @Description("Files or globs to read: repeat the option, or separate them with commas.")
    @Required
    List<String> getInput();

    void setInput(List<String> input);

    @Description("The prefix of the files to write.")
    @Required
    String getOutput();

    void setOutput(String output);
  }

  /** A word is a run of letters, which may have apostrophes inside it. */
  static final class ExtractWords extends DoFn<String, String> {
    private static final Pattern WORD = Pattern.compile("\\p{L}+(?:'\\p{L}+)*");

    @ProcessElement
    public void process(@Element String line, OutputReceiver<String> words) {
      Matcher matcher = WORD.matcher(line);
      while (matcher.find()) {
        words.output(matcher.group().toLowerCase(Locale.ROOT));
      }
    }
  }

  public static void main(String[] args) {
    Options options = PipelineOptionsFactory.fromArgs(args).withValidation().as(Options.class);
    Pipeline pipeline = Pipeline.create(options);

    pipeline
        .apply("Patterns", Create.of(options.getInput()))
        .apply("Match", FileIO.matchAll().withEmptyMatchTreatment(EmptyMatchTreatment.DISALLOW))
        .apply("Open", FileIO.readMatches())
        .apply("Read", TextIO.readFiles())
        .apply("ExtractWords", ParDo.of(new ExtractWords()))
        .apply("Count", Count.perElement())
        .apply(
            "Format",
            MapElements.into(TypeDescriptors.strings())
                .via(count -> count.getKey() + ": " + count.getValue()))
        .apply("Write", TextIO.write().to(options.getOutput()));

    pipeline.run().waitUntilFinish();
  }
}
