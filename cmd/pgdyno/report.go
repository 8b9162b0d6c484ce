package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/makefile"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/sweepfile"
	"github.com/pgdyno/pgdyno/internal/text"
)

func (a *app) reportCommand() *cobra.Command {
	var out output
	var rows string
	command := &cobra.Command{
		Use:        "report NAME [OTHER]",
		SuggestFor: []string{"compare"},
		Short:      "Print a sweep's answer, its script or its tables, or compare two sweeps",
		Example: `  pgdyno report nightly -o nightly.html
  pgdyno report nightly --details
  pgdyno report nightly --format sql
  pgdyno report nightly --rows 2B
  pgdyno report nightly --format toml
  pgdyno report upgrade --jobs 4 --memory-limit 8GB --format make -o plan
  pgdyno report on17 on18 --format markdown`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: a.completeSweeps(2),
		RunE: func(command *cobra.Command, names []string) error {
			ctx, forecast := command.Context(), command.Flags().Changed("rows")
			if err := out.prepare(command); err != nil {
				return err
			}
			switch toml := out.format == "toml"; {
			case len(names) == 2 && (forecast || toml || out.format == "sql"):
				return usageError{hint.With(errors.New("--rows and the formats toml and sql are for one sweep, not for a comparison"), "Name one sweep.")}
			case out.limits.text != nil && (forecast || len(names) == 2):
				return usageError{hint.With(errors.New("--fail-over judges one sweep, at the size that it rehearsed"), "Name one sweep, and leave out --rows.")}
			case out.scheduled() != nil && (forecast || len(names) == 2):
				return usageError{hint.With(errors.New("a schedule is for one sweep, at the size that it rehearsed"), "Name one sweep, and leave out --rows.")}
			case forecast && out.format == "sql":
				return usageError{hint.With(errors.New("a script is for the table as it was rehearsed"), "Leave out --rows.")}
			case forecast && toml:
				return usageError{hint.With(errors.New("a sweep file has no forecast"), "Leave out --rows here, and give it to pgdyno run with the file.")}
			}
			if err := a.open(ctx, readyOnly); err != nil {
				return err
			}
			var count *int64
			if forecast {
				read, err := store.ReadCount(ctx, a.conn, rows)
				if err != nil {
					return refusedAsUsage(err)
				}
				count = &read
			}
			err := a.report(ctx, out, count, names...)
			if forecast || err != nil && out.scheduled() != nil {
				return refusedAsUsage(err)
			}
			if gateErr := a.gate(ctx, names[0], out); gateErr != nil {
				return gateErr
			}
			return err
		},
	}
	out.addFlags(command)
	command.Flags().StringVar(&rows, "rows", "", "add a forecast for `N` rows, such as 2B or 2^31")
	return command
}

// report is of one sweep, or compares two.
func (a *app) report(ctx context.Context, out output, rows *int64, names ...string) (err error) {
	if out.format == "make" {
		return a.writePlan(ctx, out, names[0])
	}
	var rendered string
	if len(names) == 2 {
		rendered, err = a.renderComparison(ctx, out, names[0], names[1])
	} else {
		rendered, err = a.renderSweep(ctx, out, names[0], rows)
	}
	if err != nil {
		return err
	}
	return a.deliver(out, rendered)
}

func (a *app) writePlan(ctx context.Context, out output, name string) error {
	scripts, err := store.ReadScripts(ctx, a.conn, name, out.resources)
	if err != nil {
		return err
	}
	if err := makefile.Write(out.path, scripts); err != nil {
		return folderError(err)
	}
	a.say("The plan is written. To run it, as the tables' owner: make -C " + text.ShellWord(out.path) + " DB=URL")
	return nil
}

func (a *app) renderSweep(ctx context.Context, out output, name string, rows *int64) (string, error) {
	format := out.format
	switch format {
	case "sql":
		return store.Script(ctx, a.conn, name)
	case "json":
		export, err := store.ExportSweep(ctx, a.conn, name, out.detail(rows))
		if err != nil {
			return "", err
		}
		return report.JSON(export)
	case "csv":
		table, err := store.ExportTable(ctx, a.conn, name, out.detail(rows))
		if err != nil {
			return "", err
		}
		return report.CSV(table)
	}
	sweep, err := store.Read(ctx, a.conn, name, out.detail(rows))
	switch {
	case err != nil:
		return "", err
	case format == "html":
		return report.Of(sweep).HTML()
	case format == "markdown":
		return report.Of(sweep).Markdown(), nil
	case format == "toml":
		return sweepfile.Write(sweep), nil
	}
	return report.Text(sweep, out.details), nil
}

func (a *app) renderComparison(ctx context.Context, out output, first, second string) (string, error) {
	format := out.format
	if format == "json" || format == "csv" {
		export, err := store.ExportComparison(ctx, a.conn, first, second)
		switch {
		case err != nil:
			return "", err
		case format == "json":
			return report.JSON(export)
		}
		return report.CSV(export.Comparison)
	}
	comparison, err := store.Compare(ctx, a.conn, first, second, store.Detail{Trials: format == "html"})
	switch {
	case err != nil:
		return "", err
	case format == "html":
		return report.OfComparison(comparison).HTML()
	case format == "markdown":
		return report.OfComparison(comparison).Markdown(), nil
	}
	return report.ComparisonText(comparison, out.details), nil
}
