// Package store is the command line's client of the store: it enqueues and reads through SQL.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// Querier is a connection or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func collect[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByName[T])
}

// Status is the part of pgdyno.sweeps that changes. Text that is NULL there is empty here.
type Status struct {
	Name, Target, State     string
	WaitingFor, Step, Phase string
	Error, Hint             string
	TrialsDone              int64
	TrialsPlanned           *int64
	TimeLeft                *time.Duration
	// Adaptive sweeps may stop before all that is planned.
	Adaptive bool
}

const statusColumns = `name, target, state, concat(waiting_for) AS waiting_for, concat(step) AS step, concat(phase) AS phase,
	concat(error) AS error, concat(hint) AS hint, trials_done, trials_planned, time_left, rounds IS NULL OR budget IS NOT NULL AS adaptive`

// Active reports whether the sweep has work for a runner.
func (s Status) Active() bool { return s.State == "queued" || s.State == "running" }

// AtRest reports whether nothing more will happen to the sweep by itself, clean-up included.
func (s Status) AtRest() bool { return !s.Active() && (s.WaitingFor == "" || s.WaitingFor == "resume") }

// Statuses returns all sweeps, oldest first.
func Statuses(ctx context.Context, q Querier) ([]Status, error) {
	return collect[Status](ctx, q, `SELECT `+statusColumns+` FROM pgdyno.sweeps ORDER BY created_at`)
}

// StatusesSince returns the sweeps that are active, and those of the given names whatever their state.
func StatusesSince(ctx context.Context, q Querier, names []string) ([]Status, error) {
	return collect[Status](ctx, q, `SELECT `+statusColumns+` FROM pgdyno.sweeps WHERE state IN ('queued', 'running') OR name = ANY ($1) ORDER BY created_at`, names)
}

// StatusOf returns one sweep's status.
func StatusOf(ctx context.Context, q Querier, name string) (Status, error) {
	return one[Status](ctx, q, statusColumns, name)
}

// ErrNoSweep is wrapped by the error for a name that no sweep has.
var ErrNoSweep = errors.New("there is no sweep")

func one[T any](ctx context.Context, q Querier, columns, name string) (sweep T, err error) {
	found, err := collect[T](ctx, q, `SELECT `+columns+` FROM pgdyno.sweeps WHERE name = $1`, name)
	if err != nil {
		return sweep, err
	}
	if len(found) == 0 {
		return sweep, hint.With(fmt.Errorf("%w %q", ErrNoSweep, name), "pgdyno status, or the view pgdyno.sweeps, lists them.")
	}
	return found[0], nil
}

// Sweep is all that a report says of one sweep.
type Sweep struct {
	Status
	Spent          time.Duration
	Seed           int64
	Tolerance      float64
	ServerVersion  string
	ServerSettings map[string]string
	// Fixed are the settings that all trials share.
	Fixed                                                       map[string]string
	DiskTableBytes, DiskIndexBytes, DiskTempBytes, DiskWALBytes *int64

	Subjects []Subject `db:"-"`
	Warnings []Warning `db:"-"`
}

// Subject is a row of pgdyno.subjects with its recommendation.
type Subject struct {
	Name, Definition          string
	IsUnique, IsConcurrent    bool
	Source, Key, ScratchTable string
	TableRows, TableBytes     int64
	Pick, Verdict             string
	Reason, Statement         string
	Seconds                   *float64

	Candidates []Candidate `db:"-"`
}

// Candidate is a row of pgdyno.candidates with its result, if it has one.
type Candidate struct {
	Subject, Label, State, ChosenFor                    string
	Baseline                                            bool
	N, Outliers                                         int64
	MedianSeconds, LowSeconds, HighSeconds, Coverage    *float64
	PairedRatio, CPUSeconds                             *float64
	WorkersLaunched, SortRuns, MergePasses, GraphFullAt *int64
	TempBytes, WALBytes, IndexBytes                     *int64
	Spilled                                             *bool
}

// Warning is a row of pgdyno.warnings, for all the subjects that have it in the same words.
type Warning struct {
	Subjects, Code, Message, Hint string
}

const (
	sweepColumns = statusColumns + `, spent, seed, tolerance, concat(server_version) AS server_version, server_settings, settings AS fixed,
		disk_table_bytes, disk_index_bytes, disk_temp_bytes, disk_wal_bytes`
	subjectsQuery = `
		SELECT s.subject AS name, s.definition, s.is_unique, s.is_concurrent, concat(s.source) AS source, concat(s.key) AS key,
		       concat(s.scratch_table) AS scratch_table, s.table_rows, s.heap_bytes + s.toast_bytes AS table_bytes,
		       concat(r.candidate) AS pick, concat(r.verdict) AS verdict, r.reason, concat(r.statement) AS statement, r.seconds
		FROM pgdyno.subjects s JOIN pgdyno.recommend($1) r USING (subject) WHERE s.sweep = $1 ORDER BY s.position`
	candidatesQuery = `
		WITH r AS MATERIALIZED (SELECT * FROM pgdyno.results WHERE sweep = $1)
		SELECT c.subject, c.candidate AS label, c.state, concat(c.chosen_for) AS chosen_for, c.baseline,
		       coalesce(r.n, 0) AS n, coalesce(r.outliers, 0) AS outliers, r.median_seconds, r.low_seconds, r.high_seconds, r.coverage,
		       r.paired_ratio, r.cpu_seconds, r.workers_launched, r.sort_runs, r.merge_passes, r.graph_full_at,
		       r.temp_bytes, r.wal_bytes, r.index_bytes, r.spilled
		FROM pgdyno.candidates c LEFT JOIN r USING (subject, settings) WHERE c.sweep = $1 ORDER BY c.position`
	warningsQuery = `
		SELECT concat(string_agg(subject, ', ' ORDER BY place)) AS subjects, code, message, concat(hint) AS hint
		FROM (SELECT *, row_number() OVER () AS place FROM pgdyno.warnings WHERE sweep = $1) w GROUP BY code, message, hint ORDER BY min(place)`
)

// Read returns a sweep as it stands at one moment.
func Read(ctx context.Context, conn *pgx.Conn, name string) (sweep Sweep, err error) {
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		sweep, err = read(ctx, tx, name)
		return err
	})
	return sweep, err
}

func read(ctx context.Context, q Querier, name string) (Sweep, error) {
	sweep, err := one[Sweep](ctx, q, sweepColumns, name)
	if err != nil {
		return sweep, err
	}
	if sweep.Subjects, err = collect[Subject](ctx, q, subjectsQuery, name); err != nil {
		return sweep, err
	}
	candidates, err := collect[Candidate](ctx, q, candidatesQuery, name)
	if err != nil {
		return sweep, err
	}
	for i, subject := range sweep.Subjects {
		for _, candidate := range candidates {
			if candidate.Subject == subject.Name {
				sweep.Subjects[i].Candidates = append(sweep.Subjects[i].Candidates, candidate)
			}
		}
	}
	sweep.Warnings, err = collect[Warning](ctx, q, warningsQuery, name)
	return sweep, err
}

// Target is a row of pgdyno.targets.
type Target struct {
	Name, Conninfo, Problem string
}

// Targets returns them by name.
func Targets(ctx context.Context, q Querier) ([]Target, error) {
	return collect[Target](ctx, q, `SELECT name, concat(conninfo) AS conninfo, concat(problem) AS problem FROM pgdyno.targets ORDER BY name`)
}

// IsClean reports whether the target has no scratch table that waits to be dropped.
func IsClean(ctx context.Context, conn *pgx.Conn, target string) (clean bool, err error) {
	err = conn.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM _pgdyno.target t, _pgdyno.garbage(t.id) WHERE t.name = $1)`, target).Scan(&clean)
	return clean, err
}
