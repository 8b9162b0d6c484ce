package jobs

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
)

// askStore marks an error as the store's, so that it is not taken for the target's.
func (st *step) askStore(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout+st.extraTime)
	defer cancel()
	err := call(ctx)
	if err == nil {
		return nil
	} else if isConnectionLoss(err) {
		return errors.Join(errLostStore, err)
	}
	return errors.Join(errInStore, err)
}

// inTransaction is askStore for a transaction, whose statements get the step's extra time too.
func (st *step) inTransaction(ctx context.Context, call func(context.Context, pgx.Tx) error) error {
	return st.askStore(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, st.pool, func(tx pgx.Tx) error {
			if st.extraTime > 0 {
				_, err := tx.Exec(ctx, `SELECT set_config(name, (setting::bigint + $1)::text, true) FROM pg_settings WHERE name = 'statement_timeout'`,
					st.extraTime.Milliseconds())
				if err != nil {
					return err
				}
			}
			return call(ctx, tx)
		})
	})
}

// fetch returns the value of a query that takes the step's job, or nil for NULL.
func fetch[Value any](ctx context.Context, st *step, query string) (value *Value, err error) {
	err = st.askStore(ctx, func(ctx context.Context) error { return st.pool.QueryRow(ctx, query, st.job).Scan(&value) })
	return value, err
}

// require is fetch for a query that gives NULL only if the job no longer counts.
func require[Value any](ctx context.Context, st *step, query string) (Value, error) {
	value, err := fetch[Value](ctx, st, query)
	if err != nil || value == nil {
		return *new(Value), cmp.Or(err, errWithdrawn)
	}
	return *value, nil
}

// exchange is fetch for a query that also takes what the runner has seen.
func exchange[Value, Seen any](ctx context.Context, st *step, query string, seen Seen) (value *Value, err error) {
	err = st.askStore(ctx, func(ctx context.Context) error { return st.pool.QueryRow(ctx, query, st.job, seen).Scan(&value) })
	return value, err
}

// A record writes a step's outcome to the store, in the transaction that completes its job.
type record func(context.Context, pgx.Tx) error

// finishing is the record that calls one of the store's finish functions with the job and a report.
func finishing[Report any](st *step, call string, report Report) record {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, call, st.job, report)
		return err
	}
}

func (st *step) save(ctx context.Context, result, complete record) error {
	return st.inTransaction(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := result(ctx, tx); err != nil {
			return err
		}
		return complete(ctx, tx)
	})
}
