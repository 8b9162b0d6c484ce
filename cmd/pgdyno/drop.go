package main

import "github.com/spf13/cobra"

func (a *app) dropCommand() *cobra.Command {
	return withPassword(&cobra.Command{
		Use:               "drop NAME",
		Short:             "Delete a sweep, its results and its scratch tables",
		Example:           "  pgdyno drop nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			return a.endSweep(command, "drop_sweep", names[0])
		},
	})
}
