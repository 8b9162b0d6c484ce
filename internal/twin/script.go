package twin

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/target"
)

// Script is a migration as a twin runs it.
type Script struct {
	// Settings are the real server's. Each of the Files starts from them, in a session of its own.
	Settings []target.Setting `json:"settings"`
	Files    []struct {
		Statements []Statement `json:"statements"`
	} `json:"files"`
}

// Statement is one of a Script.
type Statement struct {
	Position int    `json:"position"`
	SQL      string `json:"sql"`
	// Query is what to EXPLAIN, if the statement has a plan.
	Query string `json:"query"`
	// IsControl says that it begins, ends or rolls back a transaction or a part of one.
	IsControl bool `json:"is_control"`
	// IsWrapped says that its tool runs it in a transaction, even if no BEGIN stands before it.
	IsWrapped bool `json:"is_wrapped"`
	// IsVital says that a replay or a timing is of no use without it.
	IsVital bool `json:"is_vital"`
}

func (t Twin) run(ctx context.Context, script Script, each func(*target.Session, Statement) error) error {
	var resets []string
	for _, setting := range script.Settings {
		resets = append(resets, "RESET "+setting.Name)
	}
	for _, file := range script.Files {
		err := t.Visit(ctx, script.Settings, func(session *target.Session) error {
			err := exec(ctx, session, strings.Join(resets, "; "))
			for _, statement := range file.Statements {
				if err == nil {
					err = each(session, statement)
				}
			}
			if err == nil && isInTransaction(session) {
				err = exec(ctx, session, "COMMIT")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func exec(ctx context.Context, session *target.Session, statements string) error {
	return session.Conn().PgConn().Exec(ctx, statements).Close()
}

// send uses the extended protocol, which refuses a second statement. It returns the command's tag without its counts.
func send(ctx context.Context, session *target.Session, sql string) (command string, err error) {
	tag, err := session.Conn().PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return commandOf(tag), err
}

func commandOf(tag pgconn.CommandTag) string { return strings.TrimRight(tag.String(), " 0123456789") }

func isInTransaction(session *target.Session) bool { return session.Conn().PgConn().TxStatus() != 'I' }

// atomically takes the work back if it fails, so that the open transaction can go on to the next statement.
func atomically(ctx context.Context, session *target.Session, work func() error) error {
	if err := exec(ctx, session, "SAVEPOINT pgdyno"); err != nil {
		return err
	}
	err := work()
	if err == nil {
		return exec(ctx, session, "RELEASE pgdyno")
	} else if session.Conn().IsClosed() {
		return err
	}
	return cmp.Or(exec(ctx, session, "ROLLBACK TO pgdyno; RELEASE pgdyno"), err)
}

// sendAtomically sends a statement about a type twice, if that succeeds. A transaction may use an enum's new values
// only if it has made both the enum and the values outside of any savepoint.
func sendAtomically(ctx context.Context, session *target.Session, sql string) (command string, err error) {
	errSendAgain := errors.New("send it again")
	err = atomically(ctx, session, func() (err error) {
		if command, err = send(ctx, session, sql); command == "CREATE TYPE" || command == "ALTER TYPE" {
			return errSendAgain
		}
		return err
	})
	if errors.Is(err, errSendAgain) {
		return send(ctx, session, sql)
	}
	return command, err
}

// refusesTransaction reports whether an error is that of a statement which cannot run in one.
func refusesTransaction(code string) bool {
	return code == pgerrcode.ActiveSQLTransaction || code == pgerrcode.InvalidTransactionTermination
}

// Failure is a statement that a replay could not run. Its message is left out, since that may quote a row.
type Failure struct {
	Position int    `json:"position"`
	Code     string `json:"code"`
}

// Replay runs a script on a twin that has rows, but lacks indexes and constraints. So it passes over a statement that
// fails, unless that is vital.
func (t Twin) Replay(ctx context.Context, script Script) (failure *Failure, err error) {
	err = t.run(ctx, script, func(session *target.Session, statement Statement) (err error) {
		if statement.IsControl || !isInTransaction(session) {
			_, err = send(ctx, session, statement.SQL)
		} else {
			_, err = sendAtomically(ctx, session, statement.SQL)
		}
		if refusal := refusalIn(err); refusal != nil && statement.IsVital {
			failure = &Failure{statement.Position, refusal.Code}
		} else if refusal != nil {
			return nil
		}
		return err
	})
	if failure != nil {
		return failure, nil
	}
	return nil, target.OnPrivateRows(err)
}
