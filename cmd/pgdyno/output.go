package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/report"
)

var formats = []string{"text", "markdown", "csv", "json", "html", "toml", "sql"}

// output is where a report goes, and in which format.
type output struct {
	format, path string
	details      bool
	limits       limitsFlag
}

func (o *output) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&o.format, "format", "", "the report's `FORMAT`: "+strings.Join(formats, ", ")+" (default: by the file's extension, or text)")
	command.Flags().StringVarP(&o.path, "output", "o", "", "write the report to `FILE`")
	command.Flags().BoolVar(&o.details, "details", false, "give the text report with all its tables")
	command.Flags().Var(&o.limits, "fail-over", "exit with 3 if the real run may pass one of these `LIMITS`: time=10m,disk=50GB,blocking=5s")
}

// prepare settles the format and tries the path, so that no work is done for nothing.
func (o *output) prepare() error {
	canonical := func(name string) string {
		aliases := map[string]string{"md": "markdown", "htm": "html", "txt": "text"}
		if name = strings.ToLower(name); aliases[name] != "" {
			return aliases[name]
		}
		return name
	}
	if o.format == "" {
		if o.format = canonical(strings.TrimPrefix(filepath.Ext(o.path), ".")); !slices.Contains(formats, o.format) {
			o.format = "text"
		}
	}
	if o.format = canonical(o.format); !slices.Contains(formats, o.format) {
		return usageError{hint.With(fmt.Errorf("there is no format %q", o.format), "Choose from "+strings.Join(formats, ", ")+".")}
	}
	if o.path == "-" {
		o.path = ""
	}
	if err := tryWriting(o.path); err != nil {
		return hint.With(fmt.Errorf("cannot write the report: %w", err), "Name a file in a folder that exists and that you may write to.")
	}
	return nil
}

// tryWriting leaves things as they are.
func tryWriting(path string) error {
	info, err := os.Stat(path)
	// Opening a pipe would wait for its reader, and closing it would end that.
	if path == "" || (err == nil && info.Mode()&fs.ModeNamedPipe != 0) {
		return nil
	}
	isNew := errors.Is(err, fs.ErrNotExist)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err = file.Close(); err == nil && isNew {
		// The path may be a link to the new file.
		if path, err = filepath.EvalSymlinks(path); err == nil {
			err = os.Remove(path)
		}
	}
	return err
}

func (a *app) deliver(o output, rendered string) error {
	if o.path != "" {
		if err := os.WriteFile(o.path, []byte(rendered), 0o666); err != nil {
			return hint.With(fmt.Errorf("cannot write the report: %w", err), "The results are in the store; pgdyno report gives them again.")
		}
		return nil
	}
	if _, ok := progress.Terminal(a.stdout); ok && o.format == "text" && os.Getenv("NO_COLOR") == "" {
		rendered = report.Colour(rendered)
	}
	return a.print(rendered)
}
