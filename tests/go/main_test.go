// Package e2e runs pipelines from Beam's Go SDK on a real FlareDB server.
package e2e

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal"
)

func TestMain(m *testing.M) {
	flag.Parse()
	// This binary is also the worker. There, Init runs the harness and never returns.
	beam.Init()
	if err := withServer(func() { m.Run() }); err != nil {
		log.Fatal(err)
	}
}

// withServer points Beam's flags at a new server for as long as tests runs.
func withServer(tests func()) (err error) {
	binary := os.Getenv("FLARE_BIN")
	if binary == "" {
		return errors.New("set FLARE_BIN to the flare binary, or run `cargo xtask test go`")
	}
	if *jobopts.WorkerBinary, err = os.Executable(); err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "flare-go-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)

	server := exec.Command(binary, "serve", "--data-dir", "data", "--job-port", "0")
	server.Dir = home
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait()) }()

	ready, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the server did not start: %w", err)
	}
	words := strings.Fields(ready)
	*jobopts.Endpoint = words[len(words)-1]
	tests()
	return nil
}

// inEachEnvironment runs a test with workers that the server starts, then with LOOPBACK.
func inEachEnvironment(t *testing.T, test func(*testing.T)) {
	for _, environment := range []struct{ name, flag string }{{"default", ""}, {"loopback", "LOOPBACK"}} {
		*jobopts.EnvironmentType = environment.flag
		t.Run(environment.name, test)
	}
}

func run(build func(beam.Scope)) (beam.PipelineResult, error) {
	pipeline, scope := beam.NewPipelineWithRoot()
	build(scope)
	return universal.Execute(context.Background(), pipeline)
}
