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
			// The tables go first, so that the sweep stays if one of them does.
			if err := a.endSweep(command, "_pgdyno.release_tables", names[0]); err != nil {
				return err
			}
			_, err := a.conn.Exec(command.Context(), `SELECT pgdyno.drop_sweep($1)`, names[0])
			return err
		},
	})
}
