package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
)

func TestWordCountExample(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.txt":     strings.Repeat("The cat's hat, THE 'cat' and the cats'.\n\nrock'n'roll x2y snake_case a''b\n", 500),
		"b.txt":     "Été été ½ m² 東京 the",
		"empty.txt": "",
		"other.md":  "unread",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	want := []string{"the: 1501", "été: 2", "m: 1", "東京: 1"}
	for word := range strings.FieldsSeq("cat's hat cat and cats rock'n'roll x y snake case a b") {
		want = append(want, word+": 500")
	}

	binary := filepath.Join(dir, "wordcount")
	succeed(t, exec.Command("go", "build", "-o", binary, "flaredb/examples/go/wordcount"))
	example := exec.Command(binary, "--runner=universal", "--endpoint="+*jobopts.Endpoint,
		"--input=*.txt", "--output=counts")
	example.Dir = dir
	succeed(t, example)

	checkLines(t, "the output", []string{filepath.Join(dir, "counts")}, want)
}

func succeed(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if printed, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, printed)
	}
}
