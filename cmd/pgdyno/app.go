package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/localserver"
	"github.com/pgdyno/pgdyno/internal/progress"
	"github.com/pgdyno/pgdyno/internal/text"
	"github.com/pgdyno/pgdyno/migrations"
)

// app is what the verbs share: the outputs and the store.
type app struct {
	stdout io.Writer
	stderr *progress.Display
	db     string

	conninfo string
	config   *pgx.ConnConfig
	conn     *pgx.Conn
	// local is set when the store is the private server.
	local    *localserver.Server
	binaries localserver.Binaries
}

func (a *app) say(words string) { fmt.Fprintln(a.stderr, text.Clean(words)) }

func (a *app) print(output string) error {
	_, err := io.WriteString(a.stdout, output)
	return err
}

// namedStore is empty if the store is the private server.
func (a *app) namedStore() string { return cmp.Or(a.db, os.Getenv("PGDYNO_DB")) }

// locate finds the store, and starts it if it is the private server.
func (a *app) locate(ctx context.Context) (err error) {
	if a.conninfo = a.namedStore(); a.conninfo == "" {
		if a.local, err = localserver.FromEnvironment(a.say); err != nil {
			return err
		}
		if a.binaries, err = a.local.Start(ctx); err != nil {
			return err
		}
		a.conninfo = a.local.Conninfo()
	}
	a.config, err = connect.Parse(a.conninfo)
	return err
}

// need is what a verb asks of a store that the user named. The private server's is always kept up to date.
type need int

const (
	readyOnly need = iota
	install
	asItIs
)

// open connects to the store.
func (a *app) open(ctx context.Context, wanted need) error {
	if err := a.locate(ctx); err != nil {
		return err
	}
	if err := a.reconnect(ctx); err != nil {
		return err
	}
	switch {
	case wanted == install || a.local != nil:
		return migrations.Migrate(ctx, a.config)
	case wanted == readyOnly:
		return migrations.Check(ctx, a.conn)
	}
	return nil
}

// reconnect is also for after a long wait, which the first connection may not have outlived.
func (a *app) reconnect(ctx context.Context) (err error) {
	a.close()
	config := connect.ForStore(a.config)
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.SeverityUnlocalized == "WARNING" {
			a.say("warning: " + notice.Message + ". " + notice.Hint)
		}
	}
	a.conn, err = connect.Open(ctx, config, "the store")
	return err
}

func (a *app) close() {
	if a.conn != nil {
		connect.Close(a.conn)
		a.conn = nil
	}
}

// call runs a public function of the store on one name.
func (a *app) call(ctx context.Context, function, name string) error {
	if err := a.open(ctx, readyOnly); err != nil {
		return err
	}
	_, err := a.conn.Exec(ctx, "SELECT pgdyno."+function+"($1)", name)
	return err
}

// refusedAsUsage marks the store's refusal of an argument as a fault of the command line.
func refusedAsUsage(err error) error {
	if hint.Code(err) == "22023" {
		return usageError{err}
	}
	return err
}
