package main

import "github.com/spf13/cobra"

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "pause NAME",
		Short:             "Let a sweep finish its current step, and start no other",
		Example:           "  pgdyno pause nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			return a.call(command.Context(), "pause", names[0])
		},
	}
}
