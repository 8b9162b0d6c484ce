// Package build runs a trial: a list of actions around one timed build of an index. It knows nothing
// of the store.
package build

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/trace"
)

// Order is one trial.
type Order struct {
	// Defaults are those of a twin's session: the settings that its role may not make itself.
	Defaults []target.Setting `json:"defaults"`
	Before   []Action         `json:"before"`
	// Index is nil where queries are timed without one.
	Index  *Index   `json:"index"`
	After  []Action `json:"after"`
	Writes Writes   `json:"writes"`
	// LimitSeconds ends the build. With 0 nothing does.
	LimitSeconds float64 `json:"limit_seconds"`
	IsTraced     bool    `json:"is_traced"`
	// ReadsWAL is false where the server withholds its place in the WAL.
	ReadsWAL       bool `json:"reads_wal"`
	HasPrivateRows bool `json:"has_private_rows"`
}

// Report is what a trial measured and saw.
type Report struct {
	Checkpointed bool             `json:"checkpointed"`
	Settings     []target.Setting `json:"settings"`
	// SetupSeconds is the time of the actions up to the end of the checkpoint.
	SetupSeconds float64 `json:"setup_seconds"`

	Start Reading `json:"start"`
	Stop  Reading `json:"stop"`
	// RunnerSeconds is the build's time by this process's monotonic clock, as a check on the server's.
	RunnerSeconds float64             `json:"runner_seconds"`
	Trace         trace.Evidence      `json:"trace"`
	Watched       target.Observations `json:"watched"`

	TableIsIntact bool  `json:"table_is_intact"`
	IndexIsValid  bool  `json:"index_is_valid"`
	IndexBytes    int64 `json:"index_bytes"`

	// The rest is of cold trials.
	CachedBefore *int64 `json:"cached_before"`
	CachedAfter  *int64 `json:"cached_after"`
	CacheProblem string `json:"cache_problem,omitempty"`
	Reads        *Reads `json:"reads"`

	// These are of a sweep with queries or a recall.
	Measurements []Measurement `json:"measurements"`
	QueryProblem string        `json:"query_problem,omitempty"`
}

// Trial is an order and the place to carry it out.
type Trial struct {
	Order
	Table scratch.Table
	// Session must be fresh, and is left with the trial's settings.
	Session *target.Session
	Watcher *target.Watcher
	// AsAdmin does what Session's role may not do in a twin. Look runs queries in a session without the trial's settings.
	AsAdmin func(context.Context, func(*target.Session) error) error
	Look    func(context.Context, func(context.Context, *pgx.Conn) error) error

	began  time.Time
	report Report
}

// Run does it all in one go, since a pause between the parts would spoil the measurement. After an
// error the report has what was seen until then.
func (t *Trial) Run(ctx context.Context) (Report, error) {
	t.began = time.Now()
	err := t.act(ctx, t.Before)
	if err == nil && t.Index != nil {
		err = t.timeBuild(ctx)
	}
	if err == nil {
		err = t.act(ctx, t.After)
	}
	return t.report, err
}
