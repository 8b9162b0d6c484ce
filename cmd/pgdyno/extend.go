package main

import "github.com/spf13/cobra"

func (a *app) extendCommand() *cobra.Command {
	var rounds string
	var out output
	command := withPassword(&cobra.Command{
		Use:               "extend NAME",
		Short:             "Give a finished sweep more rounds, work them and print its report",
		Example:           "  pgdyno extend nightly --rounds 10",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			if err := out.prepare(command); err != nil {
				return err
			}
			if err := a.openFor(command.Context(), names[0], out); err != nil {
				return err
			}
			_, err := a.conn.Exec(command.Context(),
				`SELECT pgdyno.extend($1, CASE WHEN $2 <> '' THEN _pgdyno.read_rounds($2) END)`, names[0], rounds)
			if err != nil {
				return err
			}
			return a.finish(command, names[0], out, serversOf(command)...)
		},
	})
	command.Flags().StringVar(&rounds, "rounds", "", "add `N` rounds (default 5)")
	out.addFlags(command)
	return command
}
