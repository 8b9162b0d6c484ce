// Package target opens, locks and watches sessions on a server that is measured, and opens them on a source.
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

// Session is one backend of a target, used for one step.
type Session struct {
	// OnNotice, if set, takes the message of each notice.
	OnNotice func(string)

	conn     *pgx.Conn
	target   Target
	job      int64
	pid      uint32
	farewell atomic.Pointer[pgconn.PgError]
	// isKeptWaiting says that the backend has nothing to do until another server answers.
	isKeptWaiting atomic.Bool
}

// Open starts a session for the River job with this id, or with 0 for something that is no step.
func (t Target) Open(ctx context.Context, job int64) (*Session, error) {
	session := &Session{target: t, job: job}
	prepare, role := connect.ForTarget, "the target"
	if t.isSource {
		prepare, role = connect.ForSource, "the source"
	}
	config := prepare(t.Config, session.application())
	config.OnNotice = session.notice
	// Nothing runs often enough to be worth preparing.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec

	ctx, cancel := context.WithTimeout(ctx, 2*connect.Patience)
	defer cancel()
	var err error
	if session.conn, err = connect.Open(ctx, config, role); err != nil {
		return nil, session.Blame(err)
	}
	if session.pid, err = connect.BackendPID(ctx, session.conn.PgConn()); err != nil {
		session.Close()
		return nil, session.Blame(err)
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

// Await runs work that does not use the session, which a Watcher then does not take for silent.
func (s *Session) Await(work func()) {
	s.isKeptWaiting.Store(true)
	defer s.isKeptWaiting.Store(false)
	work()
}

// Blame marks an error of the session as the source's, if it is on one.
func (s *Session) Blame(err error) error {
	if s.target.isSource {
		return OnSource(err)
	}
	return err
}

type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// OnSource marks err, if there is one, as due to the table that is read or to its server.
func OnSource(err error) error {
	if err == nil {
		return nil
	}
	return sourceError{err}
}

// IsOnSource reports whether err has that mark.
func IsOnSource(err error) bool {
	_, is := errors.AsType[sourceError](err)
	return is
}

// ErrPrivateRows marks an error of a statement that worked on a user's rows, and so may quote one.
var ErrPrivateRows = errors.New("while working on a user's rows")

// OnPrivateRows marks err, if there is one.
func OnPrivateRows(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(ErrPrivateRows, err)
}
