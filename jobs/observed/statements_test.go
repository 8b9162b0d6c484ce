package observed_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	pgtest.Must(t, err)
	return string(text)
}

// statement is one of testdata/statements.sql. An effect is such as "writes {scan,rows}".
type statement struct {
	sql, effect string
	hasNoAnswer bool
}

func statementsFor(t *testing.T, major int) (statements []statement) {
	t.Helper()
	noted := regexp.MustCompile(`(?m)^([A-Z].*);\s+-- ([a-z ]+ \{[a-z,]*\})( no answer)?( from 18)?$`)
	file := testdata(t, "statements.sql")
	if rest := regexp.MustCompile(`(?m)^[^-\n].*`).FindString(noted.ReplaceAllString(file, "")); rest != "" {
		t.Fatalf("this lacks its note: %s", rest)
	}
	for _, parts := range noted.FindAllStringSubmatch(file, -1) {
		if parts[4] == "" || major >= 18 {
			statements = append(statements, statement{parts[1], parts[2], parts[3] != ""})
		}
	}
	return statements
}

func TestBlocksAndWorkAreWhatTheRealTablesMeet(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		statements := statementsFor(t, major)
		var ddl strings.Builder
		for _, statement := range statements {
			ddl.WriteString(statement.sql + ";\n")
		}
		source := newSource(t, major, testdata(t, "tables.sql"))
		// A build that is only yet to be timed has no note of its own.
		told := plan(t, source, ddl.String()).Column(`
			SELECT concat(blocks, ' ', coalesce(work, '{}'), '|', CASE WHEN state IN ('no_answer', 'fails')
				AND note <> 'it has no timed build' THEN state END, '|', note) FROM pgdyno.statements('s')`)
		if len(told) != len(statements) {
			t.Fatalf("%d statements were told of, and the file has %d", len(told), len(statements))
		}

		source.Exec(testdata(t, "application.sql"))
		tables := realTables{t, source, source.In(t)}
		for i, statement := range statements {
			met := tables.run(statement.sql)
			want := met + "||"
			if statement.hasNoAnswer {
				want = met + "|no_answer|"
			}
			if met != statement.effect || !strings.HasPrefix(told[i], want) {
				t.Errorf("%s\nreally: %s\nnoted:  %s, no answer: %t\npgdyno: %s", statement.sql, met, statement.effect, statement.hasNoAnswer, told[i])
			}
		}
	})
}

// realTables are migrated in one session, while an application uses them in another.
type realTables struct {
	t                      *testing.T
	migration, application *pgtest.DB
}

const (
	files = `SELECT application.files()::text`
	work  = `SELECT application.work($1, $2, $3)`
)

// run returns the statement's effect. One that stands in no transaction gets its own, to stay open meanwhile.
func (r realTables) run(sql string) string {
	if regexp.MustCompile(`^(BEGIN|COMMIT|ROLLBACK)`).MatchString(sql) {
		r.migration.Exec(sql)
		return r.blocked() + " {}"
	}
	hasOwn := r.migration.Conn().PgConn().TxStatus() == 'I'
	if hasOwn {
		r.migration.Exec("BEGIN")
	}
	before := r.migration.Text(files)
	_, err := r.migration.Conn().Exec(r.t.Context(), sql)
	if code := hint.Code(err); code == pgerrcode.ActiveSQLTransaction || code == pgerrcode.InvalidTransactionTermination {
		r.migration.Exec("ROLLBACK")
		return r.runAmidTransactions(sql)
	} else if err != nil {
		r.t.Fatalf("%v\nin: %s", err, sql)
	}
	effect := r.blocked() + " {" + r.application.Text(work, before, r.migration.Text(files), "false") + "}"
	if hasOwn {
		r.migration.Exec("COMMIT")
	}
	return effect
}

func (r realTables) blocked() string { return r.application.Text(`SELECT application.blocked()`) }

// runAmidTransactions is for a statement that ends its own. Whenever it waits for one of the application's, others try
// to get past it.
func (r realTables) runAmidTransactions(sql string) string {
	const use = `BEGIN; SELECT application.use_tables()`
	session, older, newer := r.migration.In(r.t), r.application.In(r.t), r.application.In(r.t)
	defer session.Close()
	defer older.Close()
	defer newer.Close()
	before, pid := session.Text(files), session.Text(`SELECT pg_backend_pid()`)
	older.Exec(use)

	// In one batch, the counts are read before the server resets them.
	var after string
	var batch pgx.Batch
	batch.Queue(sql)
	batch.Queue(files).QueryRow(func(row pgx.Row) error { return row.Scan(&after) })
	conn, ended := session.Conn(), make(chan error, 1)
	go func() { ended <- conn.SendBatch(context.Background(), &batch).Close() }()

	blocked := "nothing"
	pgtest.Await(r.t, sql, func() bool {
		for older.Text(`SELECT pg_backend_pid() = ANY (pg_blocking_pids($1))`, pid) == "t" {
			if now := r.blocked(); blocked == "nothing" || now == "reads and writes" {
				blocked = now
			}
			newer.Exec(use)
			older.Exec("ROLLBACK")
			older, newer = newer, older
		}
		return len(ended) > 0
	})
	pgtest.Must(r.t, <-ended)
	return blocked + " {" + r.application.Text(work, before, after, "true") + "}"
}
