package main

import (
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
			return a.endSweep(command, "cancel", names[0])
		},
	})
}

// cleanupPatience is how long cancel and drop wait for the target, which may be busy or gone.
const cleanupPatience = 10 * time.Second

// endSweep calls cancel or drop_sweep, and sees to the clean-up in case no other runner does.
func (a *app) endSweep(command *cobra.Command, function, name string) error {
	ctx := command.Context()
	if err := a.open(ctx, readyOnly); err != nil {
		return err
	}
	status, err := store.StatusOf(ctx, a.conn, name)
	if err != nil {
		return err
	}
	if _, err := a.conn.Exec(ctx, "SELECT pgdyno."+function+"($1)", name); err != nil {
		return err
	}
	if clean, err := store.IsClean(ctx, a.conn, status.Target); err != nil || clean {
		return err
	}

	waiting, stop := context.WithTimeout(ctx, cleanupPatience)
	defer stop()
	err = a.workWhile(waiting, jobs.Config{OnlyTarget: status.Target, TargetURLs: targetURLs(valuesOf(command, "target")...)}, func(ctx context.Context) error {
		for {
			if clean, err := store.IsClean(ctx, a.conn, status.Target); err != nil || clean {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	if errors.Is(waiting.Err(), context.DeadlineExceeded) {
		a.say("The target is busy or out of reach. The next runner that gets to it drops the scratch table.")
		return nil
	}
	return err
}
