package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/migrations"
)

func (a *app) psqlCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "psql [psql's arguments]",
		Short:              "Open psql on the store",
		Example:            "  pgdyno psql -c 'TABLE pgdyno.results'",
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			arguments = a.takeDBFlag(arguments)
			if len(arguments) == 1 && arguments[0] == "--help" {
				return command.Help()
			}
			err := a.locate(command.Context())
			if err == nil && a.local != nil {
				err = migrations.Migrate(command.Context(), a.config)
			}
			if err != nil {
				return err
			}
			return a.psql(arguments)
		},
	}
}

// takeDBFlag finds the one flag that is pgdyno's among those for psql. A -- before those only ends pgdyno's own.
func (a *app) takeDBFlag(arguments []string) (others []string) {
	for i := 0; i < len(arguments); i++ {
		if value, ok := strings.CutPrefix(arguments[i], "--db="); ok {
			a.db = value
		} else if arguments[i] == "--db" && i+1 < len(arguments) {
			i++
			a.db = arguments[i]
		} else if arguments[i] == "--" && len(others) == 0 {
			return arguments[i+1:]
		} else {
			others = append(others, arguments[i])
		}
	}
	return others
}

func (a *app) psql(arguments []string) error {
	program, err := exec.LookPath(a.binaries.Program("psql"))
	if err != nil {
		if program, err = exec.LookPath("psql"); err != nil {
			return hint.With(errors.New("psql is not installed"), "Install PostgreSQL's client, such as the package postgresql-client.")
		}
	}
	// Anyone can read a process's arguments, but not its environment.
	arguments, password, err := withoutPasswords(append([]string{"--dbname", a.conninfo}, arguments...))
	if err != nil {
		return err
	}
	psql := exec.Command(program, arguments...)
	psql.Stdin, psql.Stdout, psql.Stderr = os.Stdin, os.Stdout, os.Stderr
	if password != "" {
		psql.Env = append(os.Environ(), "PGPASSWORD="+password)
	}
	// Ctrl-C is for psql, which cancels its query and goes on.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	err = psql.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitStatus(exit.ExitCode())
	}
	return err
}

var (
	dbnameFlag   = regexp.MustCompile(`^(-[AqtX]*d|--dbname)$`)
	joinedDBName = regexp.MustCompile(`(?s)^(-[AqtX]*d|--dbname=)(.+)`)
)

// withoutPasswords takes them out of the connection strings among psql's arguments. psql uses the last of those.
func withoutPasswords(arguments []string) (public []string, password string, err error) {
	for i, argument := range arguments {
		flag, conninfo := "", ""
		if i > 0 && dbnameFlag.MatchString(arguments[i-1]) {
			conninfo = argument
		} else if parts := joinedDBName.FindStringSubmatch(argument); parts != nil {
			flag, conninfo = parts[1], parts[2]
		}
		if connect.IsConninfo(conninfo) {
			if conninfo, password, err = connect.WithoutPassword(conninfo); err != nil {
				return nil, "", err
			}
			argument = flag + conninfo
		}
		public = append(public, argument)
	}
	return public, password, nil
}
