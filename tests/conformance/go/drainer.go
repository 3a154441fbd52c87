package main

import (
	"context"
	"log"
	"regexp"
	"time"

	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// headStart lets the source begin to read, so that the drain has to interrupt it.
const headStart = 3 * time.Second

// Later lines may go astray, because a LOOPBACK worker takes over the program's logger.
var prepared = regexp.MustCompile(`Prepared job with id: ([\w-]+)`)

// drainer reads what a test prints, and drains the job that it submits.
type drainer struct{ endpoint string }

func (d drainer) Write(printed []byte) (int, error) {
	match := prepared.FindSubmatch(printed)
	if match == nil {
		return len(printed), nil
	}
	time.Sleep(headStart)
	server, err := grpc.NewClient(d.endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		defer server.Close()
		request := &jobpb.DrainJobRequest{JobId: string(match[1])}
		_, err = jobpb.NewJobServiceClient(server).Drain(context.Background(), request)
	}
	if err != nil {
		// The test would never end. It does once the server is stopped, which follows this exit.
		log.Fatalf("cannot drain the job: %v", err)
	}
	return len(printed), nil
}
