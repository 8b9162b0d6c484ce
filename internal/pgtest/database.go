package pgtest

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/migrations"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await polls until done. The limit only ends a test that hangs; it measures nothing.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	// Looking takes a processor from what is waited for, so it gets rarer.
	for began := time.Now(); !done(); time.Sleep(min(20*time.Millisecond+time.Since(began)/10, 250*time.Millisecond)) {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// DB is a role's way into a database. It reconnects after a restart, and is for one goroutine.
type DB struct {
	Server     *Server
	Name, User string
	t          testing.TB
	conn       *pgx.Conn
}

var serial atomic.Int32

// Database makes an empty one, and returns the superuser's way into it.
func (s *Server) Database(t testing.TB) *DB {
	t.Helper()
	return s.copyOf(t, "template1")
}

// DatabaseWith makes one with these options of CREATE DATABASE.
func (s *Server) DatabaseWith(t testing.TB, options string) *DB {
	t.Helper()
	return s.copyOf(t, "template0 "+options)
}

func (s *Server) copyOf(t testing.TB, template string) *DB {
	t.Helper()
	name := fmt.Sprint("db", serial.Add(1))
	admin := s.open(t, "postgres", "postgres")
	defer admin.Close()
	admin.Exec("CREATE DATABASE " + name + " TEMPLATE " + template)
	return s.open(t, name, "postgres")
}

// Store makes a database with pgdyno installed.
func (s *Server) Store(t testing.TB) *DB {
	t.Helper()
	db := s.copyOf(t, storeTemplate)
	// With one token, two stores would take each other's sessions for orphans.
	db.Exec(`UPDATE _pgdyno.target SET token = DEFAULT`)
	return db
}

// Install makes the database a store of this role's.
func (db *DB) Install() {
	db.t.Helper()
	Must(db.t, migrations.Migrate(db.t.Context(), db.Config()))
}

// Store makes one on the package's shared server.
func Store(t testing.TB) *DB {
	t.Helper()
	return Shared(t, Default).Store(t)
}

func (s *Server) open(t testing.TB, name, user string) *DB {
	db := &DB{Server: s, Name: name, User: user, t: t}
	t.Cleanup(db.Close)
	return db
}

// As returns another session, for a role that exists.
func (db *DB) As(user string) *DB { return db.Server.open(db.t, db.Name, user) }

// In returns another session, for a subtest.
func (db *DB) In(t testing.TB) *DB { return db.Server.open(t, db.Name, db.User) }

// NewRole makes a login role with the given privileges on the database, if any, and returns its session.
func (db *DB) NewRole(privileges string) *DB {
	db.t.Helper()
	role := fmt.Sprint("role", serial.Add(1))
	db.Exec("CREATE ROLE " + role + " LOGIN")
	if privileges != "" {
		db.Exec(fmt.Sprintf("GRANT %s ON DATABASE %s TO %s", privileges, db.Name, role))
	}
	return db.As(role)
}

// Extension creates one, if the server has it.
func (db *DB) Extension(name string) {
	db.t.Helper()
	if db.Text(`SELECT count(*) FROM pg_available_extensions WHERE name = $1`, name) == "0" {
		Lacks(db.t, fmt.Sprintf("the extension %s in PostgreSQL %d", name, db.Server.Binaries.Major))
	}
	db.Exec("CREATE EXTENSION " + name)
}

// Conninfo goes by the socket, and needs no password.
func (db *DB) Conninfo() string {
	return fmt.Sprintf("host=%s port=%d user=%s dbname=%s", db.Server.SocketDir(), db.Server.Port(), db.User, db.Name)
}

// Config is Conninfo parsed.
func (db *DB) Config() *pgx.ConnConfig {
	db.t.Helper()
	config, err := connect.Parse(db.Conninfo())
	Must(db.t, err)
	return config
}

// Conn returns the session, and waits for the server if that is starting up.
func (db *DB) Conn() *pgx.Conn {
	db.t.Helper()
	if db.conn != nil && db.conn.PgConn().TxStatus() == 'I' && db.conn.Ping(context.Background()) != nil {
		db.Close()
	}
	Await(db.t, "a connection to "+db.Conninfo(), func() bool {
		if db.conn == nil {
			db.conn, _ = pgx.ConnectConfig(context.Background(), db.Config())
		}
		return db.conn != nil
	})
	return db.conn
}

// Close ends the session. The next use starts another.
func (db *DB) Close() {
	if db.conn != nil {
		connect.Close(db.conn)
		db.conn = nil
	}
}

// Try runs SQL, and returns its last result as psql -At would print it. Arguments are text.
func (db *DB) Try(sql string, arguments ...string) (string, error) {
	db.t.Helper()
	conn, ctx := db.Conn().PgConn(), context.Background()
	var rows [][][]byte
	if len(arguments) == 0 {
		results, err := conn.Exec(ctx, sql).ReadAll()
		if err != nil {
			return "", err
		}
		rows = results[len(results)-1].Rows
	} else {
		values := make([][]byte, len(arguments))
		for i, argument := range arguments {
			values[i] = append([]byte{}, argument...)
		}
		result := conn.ExecParams(ctx, sql, values, nil, nil, nil).Read()
		if result.Err != nil {
			return "", result.Err
		}
		rows = result.Rows
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row))
		for j, cell := range row {
			cells[j] = string(cell)
		}
		lines[i] = strings.Join(cells, "|")
	}
	return strings.Join(lines, "\n"), nil
}

// Text is Try that must succeed.
func (db *DB) Text(sql string, arguments ...string) string {
	db.t.Helper()
	result, err := db.Try(sql, arguments...)
	if err != nil {
		db.t.Fatalf("%v\nin: %s", err, sql)
	}
	return result
}

// Exec is Text for statements whose result is of no interest.
func (db *DB) Exec(sql string, arguments ...string) {
	db.t.Helper()
	db.Text(sql, arguments...)
}

// Column returns the values of a query that has one column, and no line break in any.
func (db *DB) Column(sql string, arguments ...string) []string {
	db.t.Helper()
	return strings.FieldsFunc(db.Text(sql, arguments...), func(r rune) bool { return r == '\n' })
}

// Expect checks a query's result.
func (db *DB) Expect(want, sql string, arguments ...string) {
	db.t.Helper()
	if got := db.Text(sql, arguments...); got != want {
		db.t.Errorf("%s\ngot:\n%s\nwant:\n%s", sql, got, want)
	}
}

// Await waits until a query gives the result. It may fail meanwhile, as the server restarts.
func (db *DB) Await(want, sql string, arguments ...string) {
	db.t.Helper()
	Await(db.t, fmt.Sprintf("%q from %s", want, sql), func() bool {
		got, err := db.Try(sql, arguments...)
		if strings.HasPrefix(hint.Code(err), "42") {
			db.t.Fatalf("%v\nin: %s", err, sql)
		}
		return err == nil && got == want
	})
}

// Refuses checks that SQL fails with all the words in its message or its hint.
func (db *DB) Refuses(sql string, words ...string) {
	db.t.Helper()
	_, err := db.Try(sql)
	if err == nil {
		db.t.Errorf("was accepted: %s", sql)
		return
	}
	message, advice := hint.Split(err)
	Contains(db.t, message+"\n"+advice, words...)
}

// Contains checks that text has all the words.
func Contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// Dump returns pg_dump's output, less the lines that differ from run to run.
func (db *DB) Dump(flags ...string) string {
	db.t.Helper()
	out, err := exec.Command(db.Server.Binaries.Program("pg_dump"), append(flags, db.Conninfo())...).Output()
	Must(db.t, err)
	var dump strings.Builder
	for line := range strings.Lines(string(out)) {
		if !strings.HasPrefix(line, `\restrict`) && !strings.HasPrefix(line, `\unrestrict`) && !strings.HasPrefix(line, "-- Dumped") {
			dump.WriteString(line)
		}
	}
	return dump.String()
}

// TryScript runs a script in psql, up to its first error.
func (db *DB) TryScript(script string) error {
	psql := exec.Command(db.Server.Binaries.Program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", db.Conninfo())
	psql.Stdin = strings.NewReader(script)
	if out, err := psql.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// Restore runs a script that must succeed.
func (db *DB) Restore(script string) {
	db.t.Helper()
	Must(db.t, db.TryScript(script))
}

// Twins lists the roles and the databases of the twins that have this database as their target. Other tests may have
// theirs on the same server: a role's comment tells them apart, and a twin that nobody claims is everybody's.
const Twins = `
	SELECT kind, name
	FROM (SELECT 'role', rolname FROM pg_roles UNION ALL SELECT 'database', datname FROM pg_database) own (kind, name)
	LEFT JOIN pg_roles ON name IN (rolname, rolname || '_round')
	LEFT JOIN pg_shdescription ON (classoid, objoid) = ('pg_authid'::regclass, pg_roles.oid)
	WHERE name ~ '^pgdyno_(t|draft)_'
	  AND (substring(description FROM 'from database (.*)') = current_database()) IS NOT FALSE
	ORDER BY name, kind`

// ExpectTidy checks that the database has no scratch schema, no twin and, if it is a store, no live job.
func (db *DB) ExpectTidy() {
	db.t.Helper()
	db.Expect("", Twins)
	db.Expect("", `SELECT nspname FROM pg_namespace WHERE nspname ~ '^pgdyno_'`)
	if db.Text(`SELECT to_regnamespace('_pgdyno')`) != "" {
		db.Expect("0|0|0", `SELECT (SELECT count(*) FROM _pgdyno_river.river_job WHERE finalized_at IS NULL),
			(SELECT count(*) FROM _pgdyno.step), (SELECT count(*) FROM _pgdyno.scratch)`)
	}
}
