// Package target opens, locks and watches sessions on a server that is measured.
package target

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/connect"
)

// Target is a server and the way to it.
type Target struct {
	Name string
	// Token marks the sessions that work for this target, among those of other stores and targets.
	Token  string
	Config *pgx.ConnConfig
}

// Addresses finds the way to targets, with the passwords that this process was given.
type Addresses struct {
	Store *pgx.ConnConfig
	// URLs are connection strings with passwords. Each serves the targets of its host, port and user.
	URLs []string
}

// Resolve takes a row of the store's targets, where no conninfo means the store itself.
func (a Addresses) Resolve(name, token string, conninfo *string) (Target, error) {
	target := Target{Name: name, Token: token, Config: a.Store}
	if conninfo == nil {
		return target, nil
	}
	stored, err := connect.Parse(*conninfo)
	if err != nil {
		return target, err
	}
	target.Config = stored
	for _, url := range a.URLs {
		given, err := connect.Parse(url)
		if public, _, _ := connect.WithoutPassword(url); err == nil && public == *conninfo {
			target.Config = given
		} else if err == nil && given.Password != "" && sameAccount(given, stored) {
			stored.Password = given.Password
		}
	}
	return target, nil
}

func sameAccount(a, b *pgx.ConnConfig) bool {
	return a.Host == b.Host && a.Port == b.Port && a.User == b.User
}

// Session is one backend of a target, used for one step.
type Session struct {
	// OnNotice, if set, takes the message of each notice.
	OnNotice func(string)

	conn     *pgx.Conn
	target   Target
	job      int64
	pid      uint32
	farewell atomic.Pointer[pgconn.PgError]
}

// Open starts a session for the River job with this id, or with 0 for something that is no step.
func (t Target) Open(ctx context.Context, job int64) (*Session, error) {
	session := &Session{target: t, job: job}
	config := connect.ForTarget(t.Config, session.application())
	config.OnNotice = session.notice
	// Nothing runs often enough to be worth preparing.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec

	ctx, cancel := context.WithTimeout(ctx, 2*connect.Patience)
	defer cancel()
	var err error
	if session.conn, err = connect.Open(ctx, config, "the target"); err != nil {
		return nil, err
	}
	if session.pid, err = connect.BackendPID(ctx, session.conn.PgConn()); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

// application is the name by which Lock finds orphans.
func (s *Session) application() string {
	if s.job == 0 {
		return "pgdyno " + s.target.Token
	}
	return fmt.Sprint("pgdyno ", s.target.Token, " job ", s.job)
}

func (s *Session) assign(ctx context.Context, job int64) error {
	ctx, cancel := context.WithTimeout(ctx, connect.Patience/2)
	defer cancel()
	s.job = job
	_, err := s.conn.Exec(ctx, `SELECT set_config('application_name', $1, false)`, s.application())
	return err
}

func (s *Session) notice(_ *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Code == "57P01" || notice.Code == "57P02" {
		s.farewell.Store((*pgconn.PgError)(notice))
	} else if s.OnNotice != nil {
		s.OnNotice(notice.Message)
	}
}

// Farewell is the warning with which the server ended the session in a crash or an immediate
// shutdown, or nil. A backend that is killed outright gives none.
func (s *Session) Farewell() *pgconn.PgError { return s.farewell.Load() }

// Close ends the session, and any statement that it runs.
func (s *Session) Close() { connect.Close(s.conn) }

// Conn is the session's connection.
func (s *Session) Conn() *pgx.Conn { return s.conn }

// Another opens a second session for the same step.
func (s *Session) Another(ctx context.Context) (*Session, error) { return s.target.Open(ctx, s.job) }

// ErrPrivateRows marks an error of a statement that worked on a user's rows, and so may quote one.
var ErrPrivateRows = errors.New("while working on a user's rows")

// OnPrivateRows marks err, if there is one.
func OnPrivateRows(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(ErrPrivateRows, err)
}
