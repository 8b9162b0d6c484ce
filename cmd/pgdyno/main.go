// Command pgdyno rehearses a PostgreSQL index build, and says what it blocks, what it takes and what to run.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitOverLimit   = 3
	exitInterrupted = 130
)

func main() {
	connect.IgnoreAmbientServer()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// usageError is a command line that cannot be right.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// exitStatus is that of another program, which has said what there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func execute(ctx context.Context, arguments []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: progress.NewDisplay(stderr)}
	understood := false
	root := &cobra.Command{
		Use:   "pgdyno",
		Short: "Rehearse a PostgreSQL index build: what it blocks, its time and disk, and what to run",
		Example: `  pgdyno run
  pgdyno run --target postgres://me@db.example.com/shop --ddl 'CREATE INDEX ON orders (customer_id)'`,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { understood = true },
	}
	root.PersistentFlags().StringVar(&a.db, "db", "", "the store's `URL` (default: $PGDYNO_DB, or a private local server)")
	root.AddCommand(a.runCommand(), a.enqueueCommand(), a.workCommand(), a.statusCommand(), a.reportCommand(), a.watchCommand(),
		a.pauseCommand(), a.resumeCommand(), a.extendCommand(), a.cancelCommand(), a.dropCommand(),
		a.targetCommand(), a.migrateCommand(), a.psqlCommand(), a.stopCommand())
	root.SetArgs(arguments)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		a.completeFlags(command)
		if command.Name() == "completion" {
			command.Example = "  source <(pgdyno completion bash)"
			command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
		}
	}

	command, err := root.ExecuteContextC(ctx)
	a.close()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	message, advice := hint.Split(err)
	status := exitFailed
	if _, wrong := errors.AsType[usageError](err); wrong {
		status = exitUsage
	} else if _, over := errors.AsType[gateError](err); over {
		status = exitOverLimit
	} else if !understood {
		advice, status = "See "+command.CommandPath()+" --help.", exitUsage
	} else if ctx.Err() != nil {
		message, status = "interrupted", exitInterrupted
	} else if hint.Code(err) == "42501" && advice == "" {
		advice = "Changing the store takes its owner or a member of that role; reading it takes the grants in docs/operating.md."
	}
	fmt.Fprintln(a.stderr, "pgdyno:", text.Abridge(text.Clean(connect.HidePasswords(message))))
	if advice != "" {
		fmt.Fprintln(a.stderr, "hint:", text.Clean(advice))
	}
	return status
}
