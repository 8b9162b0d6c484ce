package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

func (a *app) targetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "target add|list|remove",
		Short:   "Name the servers that are measured",
		Example: "  pgdyno target add clone postgres://bench@clone.example.com/shop",
		Args:    cobra.NoArgs,
		RunE:    a.listTargets,
	}
	command.AddCommand(
		&cobra.Command{
			Use: "add NAME URL", Short: "Give a server a name", Example: command.Example, Args: cobra.ExactArgs(2), RunE: a.addTarget,
		},
		&cobra.Command{Use: "list", Short: "List the targets", Example: "  pgdyno target list", Args: cobra.NoArgs, RunE: a.listTargets},
		&cobra.Command{
			Use: "remove NAME", Short: "Forget a target; its results stay", Example: "  pgdyno target remove clone", Args: cobra.ExactArgs(1),
			ValidArgsFunction: a.completeNames(store.TargetNames),
			RunE: func(command *cobra.Command, names []string) error {
				return a.call(command.Context(), "remove_target", names[0])
			},
		})
	return command
}

func (a *app) addTarget(command *cobra.Command, arguments []string) error {
	if _, err := connect.Parse(arguments[1]); err != nil {
		return usageError{err}
	}
	public, password, err := connect.WithoutPassword(arguments[1])
	if err == nil {
		err = a.open(command.Context(), install)
	}
	if err == nil {
		_, err = a.conn.Exec(command.Context(), `SELECT pgdyno.add_target($1, $2)`, arguments[0], public)
	}
	if err == nil && password != "" {
		a.say("The password was not stored. Put it in the runner's password file, or give the whole URL to --target.")
	}
	return refusedAsUsage(err)
}

func (a *app) listTargets(command *cobra.Command, _ []string) error {
	if err := a.open(command.Context(), readyOnly); err != nil {
		return err
	}
	targets, err := store.Targets(command.Context(), a.conn)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "CONNECTION", ""}}
	for _, target := range targets {
		rows = append(rows, []string{target.Name, target.Conninfo, strings.TrimSpace(target.Problem + " " + strings.Join(target.Leftovers, "; "))})
	}
	return a.print(text.Table("", "lll", rows))
}
