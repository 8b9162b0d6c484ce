package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/localserver"
	"github.com/pgdyno/pgdyno/internal/store"
)

// completeFlags offers the values of flags that have a few, and file names only where a file belongs.
func (a *app) completeFlags(command *cobra.Command) {
	choices := map[string][]string{"format": formats, "fail-over": nil, "jobs": nil, "memory-limit": nil}
	if command.Name() == "watch" {
		choices["format"] = []string{"text", "json"}
	}
	for _, argument := range store.Arguments {
		choices[argument.Flag()] = store.Choices[argument.Name]
	}
	for flag, values := range choices {
		complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
		if flag == "target" || flag == "source" {
			complete = a.completeNames(store.TargetNames)
		}
		if command.Flags().Lookup(flag) != nil {
			_ = command.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that is missing or done twice
		}
	}
}

func completeSweepFile(_ *cobra.Command, arguments []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(arguments) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []cobra.Completion{"toml"}, cobra.ShellCompDirectiveFilterFileExt
}

// completeSweeps offers names for the first few arguments.
func (a *app) completeSweeps(few int) cobra.CompletionFunc {
	return func(command *cobra.Command, arguments []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(arguments) >= few {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeNames(store.SweepNames)(command, arguments, typed)
	}
}

// completeNames asks a store that answers at once. The Tab key starts no server and prints no error.
func (a *app) completeNames(query string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) (matches []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, stop := context.WithTimeout(command.Context(), 2*time.Second)
		defer stop()
		conninfo := a.namedStore()
		if local, err := localserver.FromEnvironment(func(string) {}); conninfo == "" && err == nil {
			conninfo = local.Conninfo()
		}
		var err error
		if a.config, err = connect.Parse(conninfo); conninfo == "" || err != nil || a.reconnect(ctx) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names, _ := store.Names(ctx, a.conn, query)
		for _, name := range names {
			if strings.HasPrefix(name, typed) {
				matches = append(matches, name)
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}
