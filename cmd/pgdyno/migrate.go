package main

import "github.com/spf13/cobra"

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "migrate",
		Short:   "Install the store, or bring it up to date",
		Example: "  pgdyno migrate --db postgres://me@localhost/results",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			err := a.open(command.Context(), install)
			if err == nil {
				a.say("The store is up to date.")
			}
			return err
		},
	}
}
