package store

import (
	"cmp"
	"context"
	"fmt"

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

// reader keeps the first error of its queries, and after that reads nothing.
type reader struct {
	q   Querier
	err error
}

func all[T any](ctx context.Context, r *reader, query string, args ...any) (rows []T) {
	if r.err == nil {
		rows, r.err = collect[T](ctx, r.q, query, args...)
	}
	return rows
}

// sweepRow has some columns of pgdyno.sweeps.
func sweepRow[T any](ctx context.Context, r *reader, columns, name string) (sweep T) {
	if found := all[T](ctx, r, `SELECT `+columns+` FROM pgdyno.sweeps WHERE name = $1`, name); len(found) > 0 {
		return found[0]
	}
	r.err = cmp.Or(r.err, hint.With(fmt.Errorf("%w %q", ErrNoSweep, name), "pgdyno status, or the view pgdyno.sweeps, lists them."))
	return sweep
}

// atOneMoment reads one snapshot, with times written in one way whatever the role's settings.
func atOneMoment[T any](ctx context.Context, conn *pgx.Conn, read func(*reader) T) (result T, err error) {
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		r := reader{q: tx}
		_, r.err = tx.Exec(ctx, `SET LOCAL timezone = UTC; SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 1`)
		result = read(&r)
		return r.err
	})
	return result, err
}
