// Package target opens, locks and watches sessions on a server that is measured, and opens them on a source.
package target

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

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
	// worker is the session that has taken over this one's step, or was the last to.
	worker       atomic.Pointer[Session]
	isStandingBy atomic.Bool
}

// Setting is a name with its value, of a session or a table. No value means the default.
type Setting struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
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

	ctx, cancel := context.WithTimeout(ctx, 2*connect.Timeout)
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
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout/2)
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
func (s *Session) Farewell() *pgconn.PgError {
	if worker := s.worker.Load(); worker != nil && worker.Farewell() != nil {
		return worker.Farewell()
	}
	return s.farewell.Load()
}

// Close ends the session, and any statement that it runs.
func (s *Session) Close() { connect.Close(s.conn) }

// Conn is the session's connection.
func (s *Session) Conn() *pgx.Conn { return s.conn }

// Another opens a second session for the same step.
func (s *Session) Another(ctx context.Context) (*Session, error) { return s.target.Open(ctx, s.job) }

// AnotherIn is Another in another database.
func (s *Session) AnotherIn(ctx context.Context, database string) (*Session, error) {
	return s.AnotherAs(ctx, database, s.target.Config.User, s.target.Config.Password)
}

// AnotherAs is AnotherIn for another role.
func (s *Session) AnotherAs(ctx context.Context, database, role, password string) (*Session, error) {
	other := s.target
	other.Config = other.Config.Copy()
	other.Config.Database, other.Config.User, other.Config.Password = database, role, password
	if role != s.target.Config.User {
		// They may set what only the runner's role is allowed to.
		clear(other.Config.RuntimeParams)
	}
	return other.Open(ctx, s.job)
}

// Ask gives the value of the last statement, and rolls them all back. It sends one message, so that no lock waits for
// this process.
func (s *Session) Ask(ctx context.Context, statements string) (json.RawMessage, error) {
	results, err := s.conn.PgConn().Exec(ctx, "BEGIN; "+statements+"; ROLLBACK").ReadAll()
	if err != nil {
		return nil, s.Blame(err)
	}
	beforeRollback := results[len(results)-2]
	return beforeRollback.Rows[0][0], nil
}

// PID is that of the session's backend.
func (s *Session) PID() uint32 { return s.pid }

// PassingBytes is the statement with which a session takes and gives text as its database has it. One in SQL_ASCII
// may hold any bytes.
func (s *Session) PassingBytes() string {
	if s.conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII" {
		return "SET client_encoding = SQL_ASCII"
	}
	return "SET client_encoding = UTF8"
}

// StandBy keeps the session and its lock alive during work of any length, which must not use it. A Watcher follows
// the worker meanwhile, if there is one.
func (s *Session) StandBy(ctx context.Context, worker *Session, work func()) {
	s.worker.Store(worker)
	s.isStandingBy.Store(true)
	defer s.isStandingBy.Store(false)
	done := make(chan struct{})
	var pinging sync.WaitGroup
	defer pinging.Wait()
	defer close(done)
	pinging.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(connect.Timeout):
				pingCtx, cancel := context.WithTimeout(ctx, connect.Timeout)
				_ = s.conn.Ping(pingCtx) // the session's next use has the error
				cancel()
			}
		}
	})
	work()
}

// StandByUnless is StandBy for the source's session, which may be the very one that the work uses.
func (s *Session) StandByUnless(ctx context.Context, used *Session, work func()) {
	if s == used {
		work()
	} else {
		s.StandBy(ctx, nil, work)
	}
}

// atWork is the session whose backend does the step's work now, and whether that waits for another.
func (s *Session) atWork() (session *Session, isWaiting bool) {
	if !s.isStandingBy.Load() {
		return s, s.isKeptWaiting.Load()
	} else if worker := s.worker.Load(); worker != nil {
		return worker.atWork()
	}
	return s, true
}

// Await runs work that does not use the session, which a Watcher then does not take for silent.
func (s *Session) Await(work func()) {
	s.isKeptWaiting.Store(true)
	defer s.isKeptWaiting.Store(false)
	work()
}

// AwaitUnless is Await for work on the source, whose session may be this very one.
func (s *Session) AwaitUnless(used *Session, work func()) {
	if s == used {
		work()
	} else {
		s.Await(work)
	}
}
