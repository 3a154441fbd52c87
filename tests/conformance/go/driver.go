// Driver lists or runs Beam's Go integration tests, by the protocol in ../README.md.
// Its first two arguments are the test binaries of that suite and of the canary.
package main

import (
	"bufio"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// report matches what the testing package prints about a test that it ends, or the first panic.
var report = regexp.MustCompile(`(?ms)^(?: +\w+\.go:\d+: |panic: )(.*)`)

func main() {
	suite, canary, command := os.Args[1], os.Args[2], os.Args[3]
	if command == "list" {
		list := exec.Command(suite, "-test.list=^Test")
		list.Stdout, list.Stderr = os.Stdout, os.Stderr
		if err := list.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	endpoint := os.Args[5]
	answers := json.NewEncoder(os.Stdout)
	for names := bufio.NewScanner(os.Stdin); names.Scan(); {
		var answer any
		switch name := names.Text(); name {
		case "TestCanary":
			answer = run(canary, name, endpoint)
		case "TestOomParDo":
			answer = map[string]string{"skipped": "uses all the machine's memory, to test Beam's container"}
		default:
			answer = run(suite, name, endpoint)
		}
		if err := answers.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func run(binary, name, endpoint string) any {
	// Beam filters out no test for the universal runner.
	test := exec.Command(binary, "-test.v", "-test.run=^"+name+"$",
		"--runner=universal", "--endpoint="+endpoint, "--environment_type=LOOPBACK")
	var printed strings.Builder
	test.Stdout = io.MultiWriter(&printed, os.Stderr)
	// This test's source never ends: Beam leaves it to whoever runs the test to drain the job.
	if name == "TestDrain" {
		test.Stdout = io.MultiWriter(test.Stdout, drainer{endpoint})
	}
	test.Stderr = test.Stdout
	err := test.Run()

	cause := "it gave no cause"
	if match := report.FindStringSubmatch(printed.String()); match != nil {
		cause = match[1]
	}
	switch {
	case err == nil && strings.Contains(printed.String(), "--- PASS: "+name+" "):
		return "passed"
	case err == nil && strings.Contains(printed.String(), "--- SKIP: "+name+" "):
		return map[string]string{"skipped": cause}
	default:
		return map[string]string{"failed": cause}
	}
}
