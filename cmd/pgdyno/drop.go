package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

func (a *app) dropCommand() *cobra.Command {
	return withPassword(&cobra.Command{
		Use:               "drop NAME",
		Short:             "Delete a sweep, its results and its scratch tables",
		Example:           "  pgdyno drop nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx, name := command.Context(), names[0]
			// The tables go first, so that the sweep stays if one of them does.
			if err := a.endSweep(command, "_pgdyno.release_tables", name); err != nil {
				return err
			}
			var hadRealRows bool
			err := a.conn.QueryRow(ctx, `SELECT _pgdyno.is_rehearsal(_pgdyno.sweep_named($1))`, name).Scan(&hadRealRows)
			if err == nil {
				_, err = a.conn.Exec(ctx, `SELECT pgdyno.drop_sweep($1)`, name)
			}
			if err != nil || !hadRealRows || a.local == nil {
				return err
			}
			if err := a.scrubBetweenSteps(ctx); err != nil {
				return hint.With(fmt.Errorf("the sweep is dropped, but values of its rows may be left in %s: %w", a.local.Dir, err),
					"pgdyno stop removes them.")
			}
			return nil
		},
	})
}

// scrubBetweenSteps takes the build lock, since the writes of a scrub would spoil another sweep's trial.
func (a *app) scrubBetweenSteps(ctx context.Context) error {
	session, err := target.Target{Config: a.config}.Open(ctx, 0)
	if err != nil {
		return err
	}
	defer session.Close()
	waiting, stop := context.WithTimeout(ctx, cleanupTimeout)
	defer stop()
	if err := session.Lock(waiting, func() {}); errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the server is busy with another sweep")
	} else if err != nil {
		return err
	}
	return a.local.Scrub(ctx, session.Conn())
}
