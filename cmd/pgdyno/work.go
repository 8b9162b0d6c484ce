package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/jobs"
)

func (a *app) workCommand() *cobra.Command {
	var config jobs.Config
	var sourceURLs []string
	command := &cobra.Command{
		Use:   "work [flags]",
		Short: "Be a runner: work the steps of all enqueued sweeps",
		Example: `  pgdyno work --until-idle
  pgdyno work --target "postgres://bench:$PASSWORD@clone.example.com/shop"`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config.TargetURLs = append(config.TargetURLs, sourceURLs...)
			for _, url := range config.TargetURLs {
				if _, err := connect.Parse(url); err != nil {
					return usageError{err}
				}
			}
			if err := a.open(command.Context(), install); err != nil {
				return err
			}
			a.close()
			follower := progress.Follower{Store: a.config, Display: a.stderr}
			return a.workWhile(command.Context(), config, follower.All)
		},
	}
	command.Flags().BoolVar(&config.UntilIdle, "until-idle", false, "stop when no sweep is queued or running")
	command.Flags().StringArrayVar(&config.TargetURLs, "target", nil, "a target's `URL` with its password; may be given again")
	command.Flags().StringArrayVar(&sourceURLs, "source", nil, "a source's `URL` with its password; may be given again")
	return command
}

// workWhile is a runner until either it or watch returns, and gives the error of the first to do so.
func (a *app) workWhile(ctx context.Context, config jobs.Config, watch func(context.Context) error) error {
	config.Store = a.config
	config.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	both, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error)
	go func() { ended <- jobs.Work(both, config) }()
	go func() { ended <- watch(both) }()
	first := <-ended
	stop()
	<-ended
	return first
}
