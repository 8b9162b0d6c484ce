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
	"github.com/pgdyno/pgdyno/internal/makefile"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
)

var formats = []string{"text", "markdown", "csv", "json", "html", "toml", "sql", "make"}

// output is where a report goes, and in which format.
type output struct {
	format, path string
	details      bool
	limits       limitsFlag
	resources    store.Resources
}

func (o *output) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&o.format, "format", "", "the report's `FORMAT`: "+strings.Join(formats, ", ")+" (default: by the file's extension, or text)")
	command.Flags().StringVarP(&o.path, "output", "o", "", "write the report to `FILE`, which for make is a folder")
	command.Flags().BoolVar(&o.details, "details", false, "give the text report with all its tables")
	command.Flags().Var(&o.limits, "fail-over", "exit with 3 if the real run may pass one of these `LIMITS`: time=10m,disk=50GB,blocking=5s")
	command.Flags().Int32("jobs", 0, "schedule `N` builds at a time (default: as many as are worth it)")
	command.Flags().String("memory-limit", "", "let the schedule's builds have `SIZE` of maintenance_work_mem together, such as 8GB")
}

func (o *output) detail(rows *int64) store.Detail {
	return store.Detail{Rows: rows, Trials: o.format == "html", Limits: o.limits.text, Resources: o.resources}
}

// scheduled is nil unless a schedule is asked for.
func (o *output) scheduled() *store.Resources {
	if o.format == "make" || o.resources.AreGiven() {
		return &o.resources
	}
	return nil
}

// prepare settles the format and tries the path, so that no work is done for nothing.
func (o *output) prepare(command *cobra.Command) error {
	if err := o.settleFormat(); err != nil {
		return usageError{err}
	}
	if err := o.readResources(command); err != nil {
		return usageError{err}
	}
	if o.format == "make" {
		return folderError(makefile.Check(o.path))
	}
	if err := tryWriting(o.path); err != nil {
		return hint.With(fmt.Errorf("cannot write the report: %w", err), "Name a file in a folder that exists and that you may write to. For a plan's folder, add --format make.")
	}
	return nil
}

func folderError(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("cannot write the plan: %w", err), "Name a new folder, in one that exists and that you may write to.")
}

func (o *output) readResources(command *cobra.Command) error {
	flags := command.Flags()
	if flags.Changed("jobs") {
		jobs, err := flags.GetInt32("jobs")
		if err != nil {
			return err
		}
		o.resources.Jobs = new(int(jobs))
	}
	if flags.Changed("memory-limit") {
		o.resources.MemoryLimit = new(command.Flag("memory-limit").Value.String())
	}
	if o.resources.AreGiven() && (o.format == "sql" || o.format == "toml") {
		return hint.With(fmt.Errorf("--jobs and --memory-limit are for a schedule, and the format %s has none", o.format),
			"Leave them out, or use --format make -o FOLDER.")
	}
	return nil
}

func (o *output) settleFormat() error {
	canonical := func(name string) string {
		aliases := map[string]string{"md": "markdown", "htm": "html", "txt": "text"}
		if name = strings.ToLower(name); aliases[name] != "" {
			return aliases[name]
		}
		return name
	}
	if o.format == "" {
		if o.format = canonical(strings.TrimPrefix(filepath.Ext(o.path), ".")); !slices.Contains(formats, o.format) || o.format == "make" {
			o.format = "text"
		}
	}
	if o.format = canonical(o.format); !slices.Contains(formats, o.format) {
		return hint.With(fmt.Errorf("there is no format %q", o.format), "Choose from "+strings.Join(formats, ", ")+".")
	}
	if o.path == "-" {
		o.path = ""
	}
	if o.format == "make" && o.path == "" {
		return hint.With(errors.New("the format make is a folder of files"), "Name it, as with -o plan.")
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
