package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/localserver"
	"github.com/pgdyno/pgdyno/internal/target"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the private local server; its results stay",
		Example: "  pgdyno stop",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			server, err := localserver.FromEnvironment(a.say)
			if err != nil {
				return err
			}
			scrubErr := scrubNow(ctx, server)
			wasRunning, err := server.Stop(ctx, "fast")
			if err != nil {
				return err
			} else if !wasRunning {
				a.say("No server is running in " + server.Dir + ".")
				return nil
			}
			a.say("Stopped the server in " + server.Dir + ".")
			if scrubErr != nil {
				return hint.With(fmt.Errorf("values of dropped copies may be left there: %w", scrubErr),
					"Start it with pgdyno status and stop it again, or remove the folder.")
			}
			return nil
		},
	}
}

// scrubNow first ends the other sessions, as the shutdown is about to.
func scrubNow(ctx context.Context, server *localserver.Server) error {
	config, err := connect.Parse(server.Conninfo())
	if err != nil {
		return err
	}
	session, err := target.Target{Config: config}.Open(ctx, 0)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.Conn().Exec(ctx, `
		SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE xact_start IS NOT NULL AND pid <> pg_backend_pid()`)
	if err != nil {
		return err
	}
	return server.Scrub(ctx, session.Conn())
}
