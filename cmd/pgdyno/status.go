package main

import (
	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:               "status [NAME]",
		Short:             "Show where sweeps stand, and what they wait for",
		Example:           "  pgdyno status nightly --watch",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			if err := a.open(ctx, readyOnly); err != nil {
				return err
			}
			follower := progress.Follower{Store: a.config, Display: progress.NewDisplay(a.stdout)}
			switch {
			case watch && len(names) == 1:
				return follower.One(ctx, names[0])
			case watch:
				return follower.All(ctx)
			}

			var err error
			statuses := make([]store.Status, 1)
			if len(names) == 1 {
				statuses[0], err = store.StatusOf(ctx, a.conn, names[0])
			} else {
				statuses, err = store.Statuses(ctx, a.conn)
			}
			if err != nil {
				return err
			}
			return a.print(report.Statuses(statuses))
		},
	}
	command.Flags().BoolVar(&watch, "watch", false, "keep showing progress; with a name, until that sweep ends")
	return command
}
