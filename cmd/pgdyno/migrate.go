package main

import (
	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/migrations"
)

func (a *app) migrateCommand() *cobra.Command {
	var asScript bool
	command := &cobra.Command{
		Use:   "migrate [--print]",
		Short: "Install the store, or bring it up to date",
		Example: `  pgdyno migrate --db postgres://me@localhost/results
  pgdyno migrate --print >pgdyno.sql`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if asScript {
				script, err := migrations.Script()
				if err != nil {
					return err
				}
				return a.print(script)
			}
			err := a.open(command.Context(), install)
			if err == nil {
				a.say("The store is up to date.")
			}
			return err
		},
	}
	command.Flags().BoolVar(&asScript, "print", false, "connect nowhere, and print a script that does it with psql")
	return command
}
