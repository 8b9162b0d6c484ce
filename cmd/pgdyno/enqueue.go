package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/target"
)

func (a *app) enqueueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "enqueue [flags]",
		Short:   "Check a sweep, enqueue it and print its name",
		Example: "  pgdyno enqueue --name nightly --rows 100M --key uuid --budget 6h",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			sweep, enqueued, err := a.enqueue(command)
			if !enqueued {
				return err
			}
			return a.print(sweep.Name + "\n")
		},
	}
	addSweepFlags(command)
	return command
}

func addSweepFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	for _, argument := range store.Arguments {
		if argument.Shape == store.Switch {
			flags.Bool(argument.Flag(), false, argument.Help)
		} else {
			flags.StringArray(argument.Flag(), nil, argument.Help)
		}
	}
	flags.Bool("dry-run", false, "print the plan, the disk it needs and its risks, and stop")
}

// requestOf has only the flags that were given: the defaults are the store's.
func requestOf(command *cobra.Command) (store.Request, error) {
	request := store.Request{}
	for _, argument := range store.Arguments {
		if !command.Flags().Changed(argument.Flag()) {
			continue
		}
		if err := request.Set(argument, valuesOf(command, argument.Flag())); err != nil {
			return nil, usageError{err}
		}
	}
	return request, nil
}

func valuesOf(command *cobra.Command, flag string) []string {
	value := command.Flag(flag).Value
	if list, ok := value.(interface{ GetSlice() []string }); ok {
		return list.GetSlice()
	}
	return []string{value.String()}
}

// targetURLs is the --target flag if that is a connection string, which may hold a password.
func targetURLs(command *cobra.Command) []string {
	return slices.DeleteFunc(valuesOf(command, "target"), func(value string) bool { return !connect.IsConninfo(value) })
}

func (a *app) enqueue(command *cobra.Command) (sweep store.Sweep, enqueued bool, err error) {
	submission := store.Submission{DryRun: command.Flag("dry-run").Value.String() == "true"}
	if submission.Request, err = requestOf(command); err != nil {
		return sweep, false, err
	}
	if err := a.open(command.Context(), install); err != nil {
		return sweep, false, err
	}
	submission.Targets = target.Addresses{Store: a.config, URLs: targetURLs(command)}
	if a.local != nil {
		if free, err := a.local.FreeBytes(); err == nil {
			submission.FreeBytes = &free
		}
	}

	if sweep, err = store.Enqueue(command.Context(), a.conn, submission); err != nil {
		return sweep, false, refusedAsUsage(err)
	}
	if submission.DryRun {
		return sweep, false, a.print(report.Preflight(sweep))
	}
	fmt.Fprintln(a.stderr, report.Preflight(sweep))
	return sweep, true, nil
}
