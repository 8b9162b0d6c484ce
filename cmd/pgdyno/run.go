package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/jobs"
)

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [flags]",
		Short: "Enqueue a sweep, work it and print its report",
		Long:  "Enqueue a sweep, work it and print its report. With no flags it is the classic experiment in small.",
		Example: `  pgdyno run --rows 20M --ordering random --key uuid
  pgdyno run --vary maintenance_work_mem=64MB,1GB --vary max_parallel_maintenance_workers=0,2
  pgdyno run --target postgres://me@db.example.com/shop --index orders_pkey --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			sweep, enqueued, err := a.enqueue(command)
			if !enqueued {
				return err
			}
			return a.finish(command, sweep.Name)
		},
	}
	addSweepFlags(command)
	return command
}

// finish works a sweep to its end and prints its report.
func (a *app) finish(command *cobra.Command, name string) error {
	ctx := command.Context()
	status, err := store.StatusOf(ctx, a.conn, name)
	if err != nil {
		return err
	}
	a.close()
	follower := progress.Follower{Store: a.config, Display: a.stderr}
	err = a.workWhile(ctx, jobs.Config{OnlyTarget: status.Target, TargetURLs: targetURLs(command)},
		func(ctx context.Context) error { return follower.One(ctx, name) })
	resume := "To go on: pgdyno resume " + shellWord(name)
	if ctx.Err() != nil {
		return hint.With(ctx.Err(), resume)
	}
	if err == nil {
		err = a.reconnect(ctx)
	}
	if err != nil {
		return err
	}

	sweep, err := store.Read(ctx, a.conn, name)
	if err != nil {
		return err
	}
	a.say("")
	if err := a.print(report.Text(sweep)); err != nil {
		return err
	}
	switch sweep.State {
	case "failed":
		return hint.With(errors.New(sweep.Error), sweep.Hint)
	case "cancelled":
		return fmt.Errorf("sweep %q was cancelled", name)
	case "paused":
		return hint.With(fmt.Errorf("sweep %q was paused", name), resume)
	}
	return nil
}

// shellWord quotes a name for a command that the user will paste.
func shellWord(name string) string {
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	if strings.HasPrefix(strings.TrimPrefix(name, "'"), "-") {
		return "-- " + name
	}
	return name
}
