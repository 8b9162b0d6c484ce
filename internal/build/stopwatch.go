package build

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/trace"
)

// Reading is what the server says just before or just after the build.
type Reading struct {
	At time.Time `json:"at"`
	// LSN is the server's place in the WAL, and Redo that of its last checkpoint.
	LSN         string `json:"lsn,omitempty"`
	Redo        string `json:"redo,omitempty"`
	OtherBuilds bool   `json:"other_builds"`
}

// timed is a statement, and the place for its reading if it gives one.
type timed struct {
	statement string
	reading   *Reading
}

// The clock is read last. A reading is JSON so that no DateStyle of the user's changes it.
func (t *Trial) read(clock string, into *Reading) timed {
	wal := ""
	if t.ReadsWAL {
		wal = "'lsn', pg_catalog.pg_current_wal_insert_lsn(), 'redo', (pg_catalog.pg_control_checkpoint()).redo_lsn,"
	}
	return timed{fmt.Sprintf(`SELECT pg_catalog.jsonb_build_object(%s
		'other_builds', EXISTS (SELECT FROM pg_catalog.pg_stat_get_progress_info('CREATE INDEX')),
		'at', pg_catalog.%s())`, wal, clock), into}
}

func (t *Trial) timeBuild(ctx context.Context) error {
	err := t.exec(ctx, fmt.Sprint("SET trace_sort = ", t.IsTraced), "SET client_min_messages = debug1", "SET lock_timeout = 0")
	if err != nil {
		return err
	}
	var parser trace.Parser
	t.Session.OnNotice = parser.Line
	began := time.Now()
	t.report.Watched = t.Watcher.Observe(func() { err = t.runStatements(ctx) })
	t.report.RunnerSeconds = time.Since(began).Seconds()
	t.Session.OnNotice = nil
	t.report.Trace = parser.Evidence()
	if t.HasPrivateRows {
		return target.OnPrivateRows(err)
	}
	return err
}

// runStatements runs the build's statements, each through its commit, between two readings. Those go out
// in one write with the statement beside them, so that for a build of one statement neither the network
// nor this process adds to the time.
func (t *Trial) runStatements(ctx context.Context) error {
	statements := t.Index.statements(t.Table)
	began := time.Now()
	for i, statement := range statements {
		var together []timed
		if t.LimitSeconds > 0 {
			left := max(1, math.Ceil(1000*(t.LimitSeconds-time.Since(began).Seconds())))
			together = append(together, timed{statement: fmt.Sprintf("SET statement_timeout = %.0f", left)})
		}
		if i == 0 {
			together = append(together, t.read("clock_timestamp", &t.report.Start))
		}
		together = append(together, timed{statement: statement})
		if i == len(statements)-1 {
			// now() is the moment at which the server turned to the query.
			together = append(together, t.read("now", &t.report.Stop))
		}
		if err := runTogether(ctx, t.Session.Conn().PgConn(), together); err != nil {
			return err
		}
	}
	return nil
}

// runTogether uses the extended protocol, which also refuses a second statement, should one have got this far.
func runTogether(ctx context.Context, conn *pgconn.PgConn, statements []timed) error {
	pipeline := conn.StartPipeline(ctx)
	for _, next := range statements {
		pipeline.SendQueryParams(next.statement, nil, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	err := pipeline.Flush()
	for i := 0; i < len(statements) && err == nil; i++ {
		err = readResult(pipeline, statements[i].reading)
	}
	return cmp.Or(err, pipeline.Close())
}

// readResult reads one statement's result and its commit.
func readResult(pipeline *pgconn.Pipeline, reading *Reading) error {
	next, err := pipeline.GetResults()
	if err != nil {
		return err
	}
	reader, ok := next.(*pgconn.ResultReader)
	if !ok {
		return errors.New("the target's answers are out of step")
	}
	result := reader.Read()
	if result.Err != nil {
		return result.Err
	}
	if reading != nil {
		if err := json.Unmarshal(result.Rows[0][0], reading); err != nil {
			return err
		}
	}
	_, err = pipeline.GetResults()
	return err
}
