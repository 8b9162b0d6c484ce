package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/text"
	"github.com/pgdyno/pgdyno/internal/watch"
)

func (a *app) watchCommand() *cobra.Command {
	var source, format string
	command := &cobra.Command{
		Use:               "watch [NAME]",
		Short:             "Follow the real builds and rewrites on a server, and tell how long they have left",
		Example:           "  pgdyno watch saturday --source postgres://me@db.example.com/shop",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeSweeps(1),
		RunE: func(command *cobra.Command, names []string) error {
			switch {
			case format != "text" && format != "json":
				return usageError{hint.With(fmt.Errorf("there is no format %q", format), "Use text or json.")}
			case source == "" && len(names) == 0:
				return usageError{hint.With(errors.New("no server is named"), "Give --source URL, a sweep's name, or both.")}
			case len(names) == 1 && connect.IsConninfo(names[0]):
				return usageError{hint.With(errors.New("a connection string stands where a sweep's name belongs"), "Put --source before it.")}
			}
			return refusedAsUsage(a.watch(command.Context(), strings.Join(names, ""), source, format == "json"))
		},
	}
	command.Flags().StringVar(&source, "source", "", "the server's `URL`, or its name in pgdyno.targets (default: the one that has the sweep's tables)")
	command.Flags().StringVar(&format, "format", "text", "text, or json for a line each second for each statement")
	return command
}

// toWatch needs no store for a URL alone, and so starts no private server for that.
func (a *app) toWatch(ctx context.Context, name, source string) (plan []watch.Line, address target.Address, err error) {
	isURL := connect.IsConninfo(source)
	if name != "" || !isURL {
		err = a.open(ctx, readyOnly)
		defer a.close()
	}
	if err == nil && name != "" {
		if plan, address, err = store.WatchPlan(ctx, a.conn, name); err == nil && len(plan) == 0 {
			a.say(fmt.Sprintf("The script of sweep %q has nothing that takes time, so there is no forecast to start from.", name))
		}
	}
	if err == nil && isURL {
		address.Conninfo = &source
	} else if err == nil && source != "" {
		address, err = store.SourceNamed(ctx, a.conn, source)
	}
	address.Token = "watch"
	return plan, address, err
}

func (a *app) watch(ctx context.Context, name, source string, asJSON bool) error {
	plan, address, err := a.toWatch(ctx, name, source)
	if err != nil {
		return err
	}
	// With JSON, all words go to the other output.
	display := progress.NewDisplay(a.stdout)
	if asJSON {
		display = a.stderr
	}
	defer display.Clear()
	var invalid []string
	var wasHidden bool
	following := watch.Watch{Plan: plan,
		Open: func(ctx context.Context) (*target.Session, error) {
			return target.Addresses{Store: a.config}.OpenSource(ctx, address)
		},
		Show: func(view watch.View) {
			if asJSON {
				a.printStatuses(view.Statements)
				view.Statements = nil
			}
			display.ShowWatched(report.Watching(view))
		},
		Ended: func(outcome watch.Outcome) {
			fmt.Fprintln(display, text.Clean(report.Outcome(outcome)))
			invalid = append(invalid, outcome.Invalid...)
			wasHidden = wasHidden || outcome.WasHidden
			a.record(ctx, name, outcome)
		}}
	if err := following.Run(ctx); errors.Is(err, watch.ErrBuiltAlready) {
		fmt.Fprintln(display, "All of the script's indexes are there already.")
	} else if err != nil {
		return err
	} else if unseen := following.Unseen(); unseen > 0 {
		fmt.Fprintf(display, "Not seen: %d of the script's %d statements that take time. They were short, earlier, or have not run.\n", unseen, len(plan))
	}
	if len(invalid) > 0 {
		return hint.With(fmt.Errorf("an index was left invalid: %s", strings.Join(invalid, ", ")),
			"It slows writes and serves no query. A script of pgdyno's drops it when it is run again; else use DROP INDEX CONCURRENTLY.")
	} else if wasHidden {
		return hint.With(errors.New("the role could not see how a build ended"), "Grant it pg_read_all_stats.")
	}
	return nil
}

func (a *app) printStatuses(statuses []watch.Status) {
	for _, status := range statuses {
		line, _ := json.Marshal(status)                  // numbers, times and strings cannot fail
		_ = a.print(text.CleanJSON(string(line)) + "\n") // a closed pipe ends the process
	}
}

// record only says so if it fails, since the watch must go on.
func (a *app) record(ctx context.Context, name string, outcome watch.Outcome) {
	if !outcome.IsBuild || outcome.StartedAt == nil || a.config == nil && a.namedStore() == "" {
		return
	}
	if !outcome.IsInPlan {
		name = ""
	}
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	defer a.close()
	err := a.open(ctx, readyOnly)
	if err == nil {
		err = store.RecordRealBuild(ctx, a.conn, name, outcome)
	}
	if err != nil {
		message, _ := hint.Split(err)
		a.say("The build was not recorded in the store: " + connect.HidePasswords(message) + ".")
	}
}
