package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
)

func (a *app) reportCommand() *cobra.Command {
	var format, output string
	command := &cobra.Command{
		Use:     "report NAME",
		Short:   "Print a sweep's recommendation, times, evidence and warnings",
		Example: "  pgdyno report nightly -o nightly.txt",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			if format != "text" {
				return usageError{hint.With(fmt.Errorf("there is no format %q", format), "Use text, or query the views with pgdyno psql.")}
			}
			if err := a.open(command.Context(), readyOnly); err != nil {
				return err
			}
			sweep, err := store.Read(command.Context(), a.conn, names[0])
			if err != nil {
				return err
			}
			if output == "" || output == "-" {
				return a.print(report.Text(sweep))
			}
			return os.WriteFile(output, []byte(report.Text(sweep)), 0o666)
		},
	}
	command.Flags().StringVar(&format, "format", "text", "the report's `FORMAT`")
	command.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`")
	return command
}
