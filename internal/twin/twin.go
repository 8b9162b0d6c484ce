// Package twin makes, enters and drops twins, and runs a migration's statements in one. A twin is a throw-away
// database on the target with the source's schema. Its own role owns it, and has no other right. The package
// knows nothing of the store.
package twin

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Twin need not exist.
type Twin struct {
	// Name is that of the database and of its role. pgdyno makes it, and it needs no quotes.
	Name string
	// Admin is the runner's own session on the target. It runs nothing of a user's.
	Admin *target.Session

	// isClone says that the database is a copy of the twin's, for one round. It has the same role.
	isClone bool
}

func (t Twin) clone() Twin { return Twin{t.Name, t.Admin, true} }

func (t Twin) database() string {
	if t.isClone {
		return t.Name + "_round"
	}
	return t.Name
}

// ErrGone says that someone has dropped the twin, or that it was never complete.
var ErrGone = errors.New("the twin is gone")

// Open logs in as the twin's role, with defaults that the role need not be allowed to set. The password is new each
// time, and is kept nowhere.
func (t Twin) Open(ctx context.Context, defaults []target.Setting) (*target.Session, error) {
	var limit int
	// A database that was half dropped has the limit -2.
	err := t.Admin.Conn().QueryRow(ctx, `SELECT coalesce(min(datconnlimit), -2) FROM pg_database WHERE datname = $1`, t.database()).Scan(&limit)
	if err != nil || limit == -2 {
		return nil, cmp.Or(err, ErrGone)
	}
	password := rand.Text()
	// A migration owns the database, and may have changed it so that no later step could work there.
	statements := []string{"BEGIN", "SET LOCAL synchronous_commit = off", "ALTER DATABASE " + t.database() + " RESET ALL",
		"ALTER ROLE " + t.Name + " RESET ALL", "ALTER ROLE " + t.Name + " PASSWORD " + quote.Literal(scramVerifier(password))}
	if limit >= 0 {
		statements = append(statements, "ALTER DATABASE "+t.database()+" CONNECTION LIMIT -1")
	}
	for _, setting := range defaults {
		// Only set_config() takes a list as it is.
		statements = append(statements,
			fmt.Sprintf("SELECT pg_catalog.set_config(%s, %s, true)", quote.Literal(setting.Name), quote.Literal(*setting.Value)),
			fmt.Sprintf("ALTER ROLE %s SET %s FROM CURRENT", t.Name, quote.Identifier(setting.Name)))
	}
	if _, err := t.Admin.Conn().Exec(ctx, strings.Join(statements, "; ")+"; COMMIT"); err != nil {
		return nil, err
	}
	session, err := t.Admin.AnotherAs(ctx, t.database(), t.Name, password)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && isLoginRefusal(refusal.Code) {
		return nil, &pgconn.PgError{Code: pgerrcode.InvalidParameterValue,
			Message: "the twin's own role cannot log in to the target: " + refusal.Message,
			Hint: "The target must let new roles into new databases with a password, as peer authentication and poolers do not. " +
				"Reach it directly over TCP, or give it as --source and leave the target to the private server."}
	}
	return session, err
}

// A pooler answers with a violation of the protocol.
func isLoginRefusal(code string) bool {
	return pgerrcode.IsInvalidAuthorizationSpecification(code) || code == pgerrcode.InvalidCatalogName || code == pgerrcode.ProtocolViolation
}

// scramVerifier is a password as the server keeps it (RFC 5803), so that no log has the password itself. More
// iterations only protect one that can be guessed, and each session would pay for them three times.
func scramVerifier(password string) string {
	const iterations = 1
	salt := []byte(rand.Text())
	salted, _ := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size) // fails only for other lengths
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(key("Server Key")))
}

// Visit does some work in a session of the twin's role, while Admin only keeps its lock.
func (t Twin) Visit(ctx context.Context, defaults []target.Setting, work func(*target.Session) error) error {
	session, err := t.Open(ctx, defaults)
	if err != nil {
		return err
	}
	defer session.Close()
	t.Admin.StandBy(ctx, session, func() { err = work(session) })
	return err
}

// AsAdmin does what the role of a session in a twin may not, in the same database.
func (t Twin) AsAdmin(ctx context.Context, waiting *target.Session, work func(*target.Session) error) error {
	session, err := t.Admin.AnotherIn(ctx, t.Name)
	if err != nil {
		return err
	}
	defer session.Close()
	waiting.StandBy(ctx, session, func() { err = work(session) })
	return err
}

// Drop drops the databases and the role, if they exist, and ends their sessions.
func (t Twin) Drop(ctx context.Context) error {
	for _, each := range []Twin{t.clone(), t} {
		if err := each.dropDatabase(ctx); err != nil {
			return err
		}
	}
	// IF EXISTS would take CREATEROLE even for a twin that was refused for want of that.
	_, err := t.Admin.Conn().Exec(ctx, quote.Do(fmt.Sprintf("BEGIN IF to_regrole('%[1]s') IS NOT NULL THEN DROP ROLE %[1]s; END IF; END", t.Name)))
	return err
}

func (t Twin) dropDatabase(ctx context.Context) error {
	conn := t.Admin.Conn()
	_, err := conn.Exec(ctx, "DROP DATABASE IF EXISTS "+t.database()+" WITH (FORCE)")
	switch hint.Code(err) {
	case pgerrcode.WrongObjectType:
		// Its owner has made it a template.
		if _, err = conn.Exec(ctx, "ALTER DATABASE "+t.database()+" IS_TEMPLATE false"); err == nil {
			return t.dropDatabase(ctx)
		}
	case pgerrcode.InsufficientPrivilege:
		// FORCE may not end autovacuum for an ordinary role. The plain form does, and waits five seconds for others.
		_, err = conn.Exec(ctx, "DROP DATABASE IF EXISTS "+t.database())
	}
	return err
}

// Draft is a twin for a sweep that no store has yet. Its name has Admin's process, so that DropDrafts knows when
// nobody will drop it.
func Draft(admin *target.Session) Twin {
	return Twin{Name: fmt.Sprintf("pgdyno_draft_%d_%s", admin.PID(), strings.ToLower(rand.Text()[:8])), Admin: admin}
}

// DropDrafts drops the drafts of sessions that have ended, as far as the role may.
func DropDrafts(ctx context.Context, admin *target.Session) error {
	rows, _ := admin.Conn().Query(ctx, `
		SELECT rolname FROM pg_roles, substring(rolname FROM '^pgdyno_draft_([0-9]{1,9})_[a-z2-7]{8}$') maker
		WHERE maker IS NOT NULL AND pg_has_role(oid, 'USAGE') AND maker::int NOT IN (SELECT pid FROM pg_stat_activity)`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, name := range names {
		err = errors.Join(err, Twin{Name: name, Admin: admin}.Drop(ctx))
	}
	return err
}
