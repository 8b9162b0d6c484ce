package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/trace"
)

// Checkpoint runs CHECKPOINT, and reports false if the role may not.
func (s *Session) Checkpoint(ctx context.Context) (bool, error) {
	_, err := s.Run(ctx, "CHECKPOINT")
	if hint.Code(err) == "42501" {
		return false, nil
	}
	return err == nil, err
}

// Timing is the server's readings on both sides of a build, and what it said in between.
type Timing struct {
	Start json.RawMessage `json:"start"`
	Stop  json.RawMessage `json:"stop"`
	Trace trace.Evidence  `json:"trace"`
}

// Time runs a build's statements, each through its commit, between two queries that read the server's
// clock. Those go out in one write with the statement beside them, so that for a build of one statement
// neither the network nor this process adds to the time.
func (s *Session) Time(ctx context.Context, start string, build []string, stop string) (timing Timing, err error) {
	s.trace = &trace.Parser{}
	defer func() { s.trace = nil }()

	for i := 0; i < len(build) && err == nil; i++ {
		together := []timed{{build[i], new(json.RawMessage)}}
		if i == 0 {
			together = slices.Insert(together, 0, timed{start, &timing.Start})
		}
		if i == len(build)-1 {
			together = append(together, timed{stop, &timing.Stop})
		}
		err = s.runTogether(ctx, together)
	}
	timing.Trace = s.trace.Evidence()
	return timing, err
}

// timed is a statement, and the place for its value.
type timed struct {
	statement string
	value     *json.RawMessage
}

// runTogether uses the extended protocol, which also refuses a second statement, should one have got this far.
func (s *Session) runTogether(ctx context.Context, statements []timed) error {
	pipeline := s.conn.PgConn().StartPipeline(ctx)
	for _, t := range statements {
		pipeline.SendQueryParams(t.statement, nil, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	err := pipeline.Flush()
	for i := 0; i < len(statements) && err == nil; i++ {
		*statements[i].value, err = readStatement(pipeline)
	}
	return cmp.Or(err, pipeline.Close())
}

// readStatement reads one statement's value, if it has one, and its commit.
func readStatement(pipeline *pgconn.Pipeline) (value json.RawMessage, err error) {
	next, err := pipeline.GetResults()
	if err != nil {
		return nil, err
	}
	reader, ok := next.(*pgconn.ResultReader)
	if !ok {
		return nil, errors.New("the target's answers are out of step")
	}
	result := reader.Read()
	if result.Err != nil {
		return nil, result.Err
	}
	if len(result.Rows) > 0 {
		value = result.Rows[0][0]
	}
	_, err = pipeline.GetResults()
	return value, err
}
