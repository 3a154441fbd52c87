// Wordcount counts the words in text files and writes one "word: count" line for each.
//
//	flare up
//	go run ./examples/go/wordcount --runner=universal --endpoint=localhost:8099 \
//	    --input='docs/*.md' --output=counts.txt
//
// FlareDB starts the worker itself, with no Docker. Beam compiles that worker for linux/amd64
// unless --worker_binary names one, so this program offers its own binary: it suits a server
// on the same kind of machine, and saves the second build.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/io/filesystem/local"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/textio"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/transforms/stats"
)

var (
	runner = flag.String("runner", "universal", "The Beam runner.")
	input  = flag.String("input", "", "File or glob to read (required).")
	output = flag.String("output", "", "File to write (required).")
)

// A word is a run of letters, with any apostrophes inside it.
var wordPattern = regexp.MustCompile(`\pL+(?:'\pL+)*`)

func init() {
	register.Function2x0(extractWords)
	register.Function2x1(formatCount)
	register.Emitter1[string]()
}

func extractWords(line string, emit func(string)) {
	for _, word := range wordPattern.FindAllString(line, -1) {
		emit(strings.ToLower(word))
	}
}

func formatCount(word string, count int) string {
	return fmt.Sprintf("%s: %d", word, count)
}

func main() {
	flag.Parse()
	// In a worker, Init runs the harness and never returns.
	beam.Init()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	if *input == "" || *output == "" {
		return errors.New("both --input and --output are required")
	}
	if *jobopts.WorkerBinary == "" {
		if *jobopts.WorkerBinary, err = os.Executable(); err != nil {
			return err
		}
	}
	// A stock client's workers run in the server's directory, so they need whole paths.
	inputs, err := filepath.Abs(*input)
	if err != nil {
		return err
	}
	// textio.Read takes a pattern that matches nothing for an empty input.
	if matches, _ := filepath.Glob(inputs); len(matches) == 0 {
		return fmt.Errorf("no file matches %s", *input)
	}
	target, err := filepath.Abs(*output)
	if err != nil {
		return err
	}

	pipeline, scope := beam.NewPipelineWithRoot()
	words := beam.ParDo(scope, extractWords, textio.Read(scope, inputs))
	textio.Write(scope, target, beam.ParDo(scope, formatCount, stats.Count(scope, words)))

	_, err = beam.Run(context.Background(), *runner, pipeline)
	return err
}
