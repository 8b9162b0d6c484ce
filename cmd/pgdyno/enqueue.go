package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/sweepfile"
	"github.com/pgdyno/pgdyno/internal/target"
)

func (a *app) enqueueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "enqueue [FILE.toml] [flags]",
		Short: "Check a sweep, enqueue it and print its name",
		Example: `  pgdyno enqueue --name nightly --rows 100M --key uuid --budget 6h
  pgdyno enqueue sweep.toml --seed 7`,
		RunE: func(command *cobra.Command, files []string) error {
			request, err := requestOf(command, files)
			if err != nil {
				return err
			}
			sweep, enqueued, err := a.enqueue(command, request, output{})
			if !enqueued {
				return err
			}
			return a.print(sweep.Name + "\n")
		},
	}
	addSweepFlags(command)
	return command
}

func addSweepFlags(command *cobra.Command) {
	command.Args, command.ValidArgsFunction = cobra.MaximumNArgs(1), completeSweepFile
	flags := command.Flags()
	flags.SortFlags = false
	for _, argument := range store.Arguments {
		if argument.Shape == store.Switch {
			flags.Bool(argument.Flag(), false, argument.Help)
		} else {
			flags.StringArray(argument.Flag(), nil, argument.Help)
		}
		if argument.Name == "ddl" {
			flags.StringArray(ddlFileFlag, nil, "rehearse the migration in `FILE`; may be given again, and - is standard input")
		}
	}
	flags.Bool("dry-run", false, "print the plan, the disk it needs and its risks, and stop")
}

// requestOf has only what the file and the flags give, the flags last: the defaults are the store's.
func requestOf(command *cobra.Command, files []string) (request store.Request, err error) {
	if request = (store.Request{}); len(files) > 0 {
		if request, err = readSweepFile(files[0], command.InOrStdin()); err != nil {
			return nil, usageError{err}
		}
	}
	if command.Flags().Changed(ddlFileFlag) {
		if request["ddl"], err = ddlOf(command, files); err != nil {
			return nil, usageError{err}
		}
	}
	for _, argument := range store.Arguments {
		if !command.Flags().Changed(argument.Flag()) {
			continue
		}
		if err := request.Set(argument, valuesOf(command, argument.Flag())); err != nil {
			return nil, usageError{err}
		}
	}
	return request, nil
}

func readSweepFile(path string, stdin io.Reader) (store.Request, error) {
	if path == "-" {
		return sweepfile.Read("standard input", stdin)
	}
	if connect.IsConninfo(path) {
		return nil, hint.With(errors.New("a connection string stands where a sweep file belongs"), "Put --target or --source before it.")
	}
	if strings.EqualFold(filepath.Ext(path), ".sql") {
		return nil, hint.With(fmt.Errorf("%s stands where a sweep file belongs", path), "Put --ddl-file before each migration.")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the sweep file: %w", err), "Give the path of a TOML file, or only flags.")
	}
	defer file.Close()
	return sweepfile.Read(path, file)
}

func valuesOf(command *cobra.Command, flag string) []string {
	value := command.Flag(flag).Value
	if list, ok := value.(interface{ GetSlice() []string }); ok {
		return list.GetSlice()
	}
	return []string{value.String()}
}

// targetURLs are those values of --target and --source that are connection strings, which may hold a password.
func targetURLs(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return !connect.IsConninfo(value) })
}

func (a *app) enqueue(command *cobra.Command, request store.Request, out output) (sweep store.Sweep, enqueued bool, err error) {
	submission := store.Submission{Request: request, Limits: out.limits.text, Resources: out.scheduled(),
		DryRun: command.Flag("dry-run").Value.String() == "true"}
	wanted := install
	if submission.DryRun {
		wanted = asItIs
	}
	if err := a.open(command.Context(), wanted); err != nil {
		return sweep, false, refusedAsUsage(err)
	}
	submission.Targets = target.Addresses{Store: a.config, URLs: targetURLs(request["target"], request["source"])}

	if sweep, err = store.Enqueue(command.Context(), a.conn, submission); err != nil {
		return sweep, false, refusedAsUsage(err)
	}
	if submission.DryRun {
		return sweep, false, cmp.Or(a.print(report.Preflight(sweep)), knownFailure(sweep, out))
	}
	fmt.Fprintln(a.stderr, report.Preflight(sweep))
	return sweep, true, nil
}

// knownFailure is that of a statement which has failed in the plan's twin.
func knownFailure(sweep store.Sweep, out output) error {
	for _, warning := range sweep.Warnings {
		if warning.Code == "fails" && out.limits.text != nil {
			return gateError{errors.New("--fail-over: " + warning.Message)}
		} else if warning.Code == "fails" {
			return errors.New(warning.Message)
		}
	}
	return nil
}
