// Package store is the command line's client of the store: it enqueues and reads through SQL.
package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
)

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
	concat(error) AS error, concat(hint) AS hint, trials_done, trials_planned, time_left,
	(rounds IS NULL AND lower(coalesce(sample, 'auto')) IN ('auto', '100%')) OR budget IS NOT NULL OR confirm AS adaptive`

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
	r := reader{q: q}
	status := sweepRow[Status](ctx, &r, statusColumns, name)
	return status, r.err
}

// IsActive is a quick Status.Active, for the store's owner. It is false if there is no such sweep.
func IsActive(ctx context.Context, conn *pgx.Conn, name string) (is bool, err error) {
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM _pgdyno.sweep WHERE name = $1 AND state IN ('queued', 'running'))`, name).Scan(&is)
	return is, err
}

// ErrNoSweep is wrapped by the error for a name that no sweep has.
var ErrNoSweep = errors.New("there is no sweep")

// Queries for Names.
const (
	SweepNames  = `SELECT name FROM pgdyno.sweeps ORDER BY created_at DESC`
	TargetNames = `SELECT name FROM pgdyno.targets ORDER BY name`
)

// Names returns the one column of a query.
func Names(ctx context.Context, q Querier, query string) ([]string, error) {
	rows, _ := q.Query(ctx, query)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Shortfall is the error of a sweep that is done without the trials that were asked of it, or whose migration fails.
func Shortfall(ctx context.Context, conn *pgx.Conn, name string) error {
	var message, advice string
	err := conn.QueryRow(ctx, `
		SELECT message, concat(warnings.hint) FROM pgdyno.warnings JOIN pgdyno.sweeps ON sweeps.name = sweep
		WHERE sweep = $1 AND (code IN ('fails', 'source_changed', 'extension_failed') OR code = 'out_of_budget' AND trials_done = 0)
		LIMIT 1`, name).Scan(&message, &advice)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return cmp.Or(err, hint.With(errors.New(message), advice))
}
