package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
	"github.com/pgdyno/pgdyno/jobs"
)

func (a *app) runCommand() *cobra.Command {
	var out output
	command := &cobra.Command{
		Use:   "run [FILE.toml] [flags]",
		Short: "Enqueue a sweep, work it and print its report",
		Long: "Enqueue a sweep, work it and print its report. With no flags it is the classic experiment in small.\n" +
			"A sweep file has the flags from --name to --check-rows as its keys, but for --ddl-file. It lists alternatives and queries. Flags override it.",
		Example: `  pgdyno run --rows 20M --ordering random --key uuid -o report.html
  pgdyno run --rows 500M --sample 1%
  pgdyno run --vary maintenance_work_mem=64MB,1GB --vary max_parallel_maintenance_workers=0,2
  pgdyno run --target postgres://me@db.example.com/shop --index orders_pkey --dry-run
  pgdyno run --target postgres://me@db.example.com/shop --index orders_pkey --concurrently -o rebuild.sql
  pgdyno run --source postgres://reader@replica/shop --ddl-file V7__orders.sql --sample 2% --fail-over time=10m,blocking=5s
  pgdyno run --source postgres://reader@replica/shop --indexes-of '*' --which collated --concurrently --sample auto
  pgdyno run sweep.toml --rounds 3`,
		RunE: func(command *cobra.Command, files []string) error {
			request, err := requestOf(command, files)
			if err != nil {
				return err
			}
			if len(files) > 0 && sameFile(files[0], out.path) {
				return usageError{hint.With(errors.New("the report would overwrite the sweep file"), "Give -o another name.")}
			}
			if slices.ContainsFunc(valuesOf(command, ddlFileFlag), func(path string) bool { return sameFile(path, out.path) }) {
				return usageError{hint.With(errors.New("the report would overwrite the migration"), "Give -o another name.")}
			}
			if err := out.prepare(command); err != nil {
				return err
			}
			sweep, enqueued, err := a.enqueue(command, request, out)
			if !enqueued {
				return err
			}
			return a.finish(command, sweep.Name, out, request["target"], request["source"])
		},
	}
	addSweepFlags(command)
	out.addFlags(command)
	return command
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}

// finish works a sweep to its end and gives its report. The servers may be URLs with passwords.
func (a *app) finish(command *cobra.Command, name string, out output, servers ...string) error {
	ctx := command.Context()
	status, err := store.StatusOf(ctx, a.conn, name)
	if err != nil {
		return err
	}
	a.close()
	follower := progress.Follower{Store: a.config, Display: a.stderr, IsOwner: true}
	err = a.workWhile(ctx, jobs.Config{OnlyTarget: status.Target, TargetURLs: targetURLs(servers...)},
		func(ctx context.Context) error { return follower.One(ctx, name) })
	resume := waysOn(command, name)
	if ctx.Err() != nil {
		return hint.With(ctx.Err(), resume)
	}
	if err == nil {
		err = a.reconnect(ctx)
	}
	if err != nil {
		return err
	}

	a.say("")
	if out.path != "" {
		if err := a.report(ctx, output{format: "text", details: out.details, limits: out.limits, resources: out.resources}, nil, name); err != nil {
			return err
		}
	}
	// A sweep that failed has no script, and its own error says more.
	reportErr := a.report(ctx, out, nil, name)
	if status, err = store.StatusOf(ctx, a.conn, name); err != nil {
		return err
	}
	gateErr := a.gate(ctx, name, out)
	switch status.State {
	case "failed":
		return hint.With(cmp.Or(gateErr, errors.New(status.Error)), status.Hint)
	case "cancelled":
		return fmt.Errorf("sweep %q was cancelled", name)
	case "paused":
		return hint.With(fmt.Errorf("sweep %q was paused", name), resume)
	}
	cleanup, err := store.CleanupOf(ctx, a.conn, name)
	return cmp.Or(gateErr, store.Shortfall(ctx, a.conn, name), reportErr, err, cleanup.Err())
}

// waysOn repeats the flags that the sweep does not keep. Until it is cancelled, any runner of its target goes on with it.
func waysOn(command *cobra.Command, name string) string {
	resume := "pgdyno resume " + text.ShellWord(name)
	for _, flag := range []string{"fail-over", "format", "output", "jobs", "memory-limit"} {
		if command.Flags().Changed(flag) {
			resume += " --" + flag + " " + text.ShellWord(command.Flag(flag).Value.String())
		}
	}
	return "To give it up and drop its tables: pgdyno cancel " + text.ShellWord(name) + ". To go on: " + resume
}
