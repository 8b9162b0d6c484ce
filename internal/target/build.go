package target

import (
	"context"
	"encoding/json"
	"errors"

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

// Time runs a build, through its commit, between two queries that read the server's clock. All
// three go out in one write, so that neither the network nor this process adds to the time. The
// extended protocol also refuses a second statement, should one have got this far.
func (s *Session) Time(ctx context.Context, start, build, stop string) (Timing, error) {
	s.trace = &trace.Parser{}
	defer func() { s.trace = nil }()

	pipeline := s.conn.PgConn().StartPipeline(ctx)
	var values [3]json.RawMessage
	for _, statement := range [...]string{start, build, stop} {
		pipeline.SendQueryParams(statement, nil, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	err := pipeline.Flush()
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = readStatement(pipeline)
	}
	if closeErr := pipeline.Close(); err == nil {
		err = closeErr
	}
	return Timing{Start: values[0], Stop: values[2], Trace: s.trace.Evidence()}, err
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
