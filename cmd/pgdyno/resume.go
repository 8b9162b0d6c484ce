package main

import "github.com/spf13/cobra"

func (a *app) resumeCommand() *cobra.Command {
	var out output
	command := withPassword(&cobra.Command{
		Use:               "resume NAME",
		Short:             "Work a paused or interrupted sweep to its end, and print its report",
		Example:           "  pgdyno resume nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			if err := out.prepare(command); err != nil {
				return err
			}
			if err := a.openFor(command.Context(), names[0], out); err != nil {
				return err
			}
			if _, err := a.conn.Exec(command.Context(), `SELECT pgdyno.resume($1)`, names[0]); err != nil {
				return err
			}
			return a.finish(command, names[0], out, serversOf(command)...)
		},
	})
	out.addFlags(command)
	return command
}

// withPassword is for verbs that work on the target of a sweep that is already in the store.
func withPassword(command *cobra.Command) *cobra.Command {
	command.Flags().String("target", "", "the target's `URL` with its password, unless a password file has it")
	command.Flags().String("source", "", "the source's `URL` with its password, unless a password file has it")
	return command
}

func serversOf(command *cobra.Command) []string {
	return []string{command.Flag("target").Value.String(), command.Flag("source").Value.String()}
}
