package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/jobs"
)

func (a *app) cancelCommand() *cobra.Command {
	return withPassword(&cobra.Command{
		Use:               "cancel NAME",
		Short:             "Stop a sweep and clean up after it; its results stay",
		Example:           "  pgdyno cancel nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			return a.endSweep(command, "pgdyno.cancel", names[0])
		},
	})
}

// cleanupTimeout is how long cancel and drop wait for the target, which may be busy or gone.
const cleanupTimeout = 10 * time.Second

// endSweep calls a function of the store that ends a sweep, and sees to the clean-up in case no other runner does.
func (a *app) endSweep(command *cobra.Command, function, name string) error {
	ctx := command.Context()
	if err := a.open(ctx, readyOnly); err != nil {
		return err
	}
	status, err := store.StatusOf(ctx, a.conn, name)
	if err != nil {
		return err
	}
	if _, err := a.conn.Exec(ctx, "SELECT "+function+"($1)", name); err != nil {
		return err
	}
	cleanup, err := store.CleanupOf(ctx, a.conn, name)
	if err != nil || !cleanup.Pending {
		return cmp.Or(err, cleanup.Err())
	}

	waiting, stop := context.WithTimeout(ctx, cleanupTimeout)
	defer stop()
	err = a.workWhile(waiting, jobs.Config{OnlyTarget: status.Target, TargetURLs: targetURLs(valuesOf(command, "target")...)}, func(context.Context) error {
		// With the outer context, since a query that is given up costs the connection.
		for ; waiting.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if cleanup, err := store.CleanupOf(ctx, a.conn, name); err != nil || !cleanup.Pending {
				return cmp.Or(err, cleanup.Err())
			}
		}
		return waiting.Err()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		a.say("The target is busy or out of reach. The next runner that gets to it drops the scratch table.")
		return nil
	}
	return err
}
