package main

import (
	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/localserver"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the private local server; its results stay",
		Example: "  pgdyno stop",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			server, err := localserver.FromEnvironment(a.say)
			if err != nil {
				return err
			}
			wasRunning, err := server.Stop(command.Context(), "fast")
			if err == nil && wasRunning {
				a.say("Stopped the server in " + server.Dir + ".")
			} else if err == nil {
				a.say("No server is running in " + server.Dir + ".")
			}
			return err
		},
	}
}
