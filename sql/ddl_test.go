package sql_test

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const readDDL = `SELECT is_unique, is_concurrent, index_name, table_name, clause FROM _pgdyno.read_ddl($1)`

var goodDDL = map[string]string{
	"CREATE INDEX ON t (a)": "f|f||t|(a)",
	"\ufeff-- add it\r\ncreate unique index concurrently if not exists Ix\r\n\ton only s . t using btree(a);\r\n-- done": "t|t|ix|s.t|using btree(a)",
	`CREATE INDEX "on ""x"" (" ON "a;b"."T"(a)/* a /* nested ; */ one */WHERE b = ';''--';;`:                             `f|f|on "x" (|"a;b"."T"|(a) WHERE b = ';''--'`,
	`CREATE INDEX if ON t (a) WHERE b = E'\';' OR b = $x$;$$'$x$`:                                                        `f|f|if|t|(a) WHERE b = E'\';' OR b = $x$;$$'$x$`,
	"CREATE\u00a0INDEX größe ON tabelle$1 (a) WHERE b = 'x'\n'y'":                                                        "f|f|größe|tabelle$1|(a) WHERE b = 'x'\n'y'",
}

var badDDL = map[string]string{
	"":                                        "not a CREATE INDEX",
	"CREATE TABLE t (a int)":                  "not a CREATE INDEX",
	"REINDEX INDEX ix":                        "not a CREATE INDEX",
	"CREATE INDEX ix ON t":                    "not a CREATE INDEX",
	"CREATE INDEX IF NOT EXISTS ON t (a)":     "not a CREATE INDEX",
	`CREATE INDEX "" ON t (a)`:                "not a CREATE INDEX",
	"CREATE INDEX ON t (a); DROP TABLE t":     "second statement",
	"CREATE INDEX ON t (a) -- '\n; SELECT 1":  "second statement",
	`CREATE INDEX ON t (a) WHERE '\'; SELECT`: "second statement",
	"CREATE INDEX ON t (a) /* /* */":          "never closed",
	"CREATE INDEX ON t (a) WHERE $a$ $b$":     "never closed",

	"CREATE INDEX ON t (a) WHERE b = E''\n'\\''; SELECT '1'":  "second statement",
	"CREATE INDEX ON t (" + strings.Repeat("a,", 10000) + ")": "at most 20000",
}

func TestReadDDL(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for ddl, want := range goodDDL {
		db.Expect(want, readDDL, ddl)
	}
	for ddl, words := range badDDL {
		if _, err := db.Try(readDDL, ddl); err == nil {
			t.Errorf("was accepted: %s", ddl)
		} else {
			message, advice := hint.Split(err)
			pgtest.Contains(t, message+advice, words)
		}
	}
}

// However a statement is dressed, the server builds the same index from what the reader returns as
// from the statement itself; and a statement after it is always seen.
func TestReadDDLAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`CREATE SCHEMA "s;'"; CREATE TABLE "s;'"."T ""(" (a int, b text)`)
	awkward := rapid.StringOf(rapid.SampledFrom([]rune(`'";\$-/*e (é` + "\n")))
	gap := rapid.SampledFrom([]string{" ", "\n", "\r\n\t", " /* ; ' */ ", "/**/", " -- ; \" \n", "/* /* ' */ -- */"})
	built := func(statement string) string {
		db.Exec(`BEGIN`)
		defer db.Exec(`ROLLBACK`)
		db.Exec(statement)
		return db.Text(`SELECT indisunique, regexp_replace(pg_get_indexdef(indexrelid), '^.*?" USING', '') FROM pg_index WHERE indrelid = '"s;''"."T ""("'::regclass`)
	}

	rapid.Check(t, func(t *rapid.T) {
		value := awkward.Draw(t, "value")
		literal := rapid.SampledFrom([]string{
			"'" + strings.ReplaceAll(value, "'", "''") + "'",
			"E'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value) + "'",
			"$tag$" + value + "$tag$",
		}).Draw(t, "literal")
		statement := ""
		for _, choices := range [][]string{
			{""}, {"CREATE", "create"}, {"", "Unique"}, {"INDEX"}, {"", "ix", "IF NOT EXISTS ix", `"ON ;"`}, {"ON", "on only"},
			{`"s;'"`}, {"."}, {`"T ""("`}, {"", "USING btree"}, {"(a)", "(lower(b) DESC, a)"}, {"WHERE b <>"}, {literal}, {"", ";"},
		} {
			statement += rapid.SampledFrom(choices).Draw(t, "word") + gap.Draw(t, "gap")
		}

		rebuilt := db.Text(`SELECT _pgdyno.create_index(is_unique, false, 'x', table_name, clause) FROM _pgdyno.read_ddl($1)`, statement)
		if got, want := built(rebuilt), built(statement); got != want {
			t.Fatalf("%s\nbuilds %s\nnot    %s", rebuilt, got, want)
		}
		if _, err := db.Try(readDDL, statement+";SELECT "+literal); hint.Code(err) != "22023" {
			t.Fatalf("a second statement gave: %v", err)
		}
	})
}

// Any text is either refused in so many words, or is at most one statement to the server's own parser.
func FuzzReadDDL(f *testing.F) {
	for _, seeds := range []map[string]string{goodDDL, badDDL} {
		for ddl := range seeds {
			f.Add(ddl)
		}
	}
	// The fuzzer kills its workers, so they use the server of the process that started them.
	const inherited = "PGDYNO_TEST_FUZZ_STORE"
	if os.Getenv(inherited) == "" {
		f.Setenv(inherited, pgtest.Store(f).Conninfo())
	}
	conn, err := pgx.Connect(f.Context(), os.Getenv(inherited))
	pgtest.Must(f, err)
	defer connect.Close(conn)
	f.Fuzz(func(t *testing.T, ddl string) {
		if !utf8.ValidString(ddl) || strings.ContainsRune(ddl, 0) {
			return
		}
		var statement string
		err := conn.QueryRow(t.Context(), `SELECT _pgdyno.create_index(is_unique, is_concurrent, 'x', 't', clause) FROM _pgdyno.read_ddl($1)`, ddl).Scan(&statement)
		if err != nil {
			if _, advice := hint.Split(err); hint.Code(err) != "22023" || advice == "" {
				t.Fatalf("%q gave %v", ddl, err)
			}
			return
		}
		if _, err := conn.PgConn().Prepare(t.Context(), "", statement, nil); err != nil && strings.Contains(err.Error(), "multiple commands") {
			t.Fatalf("%q got through as %q", ddl, statement)
		}
	})
}
