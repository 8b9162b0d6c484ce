package timed_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const oneOfEach = `
	ALTER TABLE orders DISABLE TRIGGER touch;
	UPDATE orders SET amount = 'sesame' WHERE id = 777;
	UPDATE orders SET status = NULL WHERE id = 23999;
	UPDATE orders SET total = -1 WHERE id IN (5, 20000);
	UPDATE orders SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n) WHERE id = 12345;
	INSERT INTO item VALUES (99999, 1);
	INSERT INTO visit_new VALUES (20, 'late');
	UPDATE visit SET page = NULL WHERE ctid = '(3,3)';
	UPDATE customer SET secret = 'secret-1' WHERE id = 11999;
	UPDATE customer SET email = upper('u1@example.com') WHERE id = 5000;
	UPDATE customer SET country = NULL WHERE id = 9;`

var failingStatements = []struct {
	sql     string
	badRows int
}{
	{"ALTER TABLE orders RENAME status TO state; ALTER TABLE orders ALTER state SET NOT NULL", 1},
	{"ALTER TABLE orders ALTER amount TYPE int USING amount::int", 1},
	{"ALTER TABLE orders ADD CHECK (total >= 0)", 2},
	{"ALTER TABLE item ALTER order_id TYPE bigint, ADD FOREIGN KEY (order_id) REFERENCES orders", 1},
	{"ALTER TABLE customer ALTER secret TYPE varchar(11)", 2000},
	{"CREATE UNIQUE INDEX ON customer (secret)", 1},
	{"ALTER TABLE customer ALTER email TYPE text USING lower(email), ADD UNIQUE (email)", 1},
	{"CREATE INDEX ON orders (note)", 1},
	{"CREATE INDEX ON orders ((100 / (id - 77)))", 1},
	{"ALTER TABLE customer ADD agent text NOT NULL", 12000},
	{"ALTER TABLE visit ALTER page SET NOT NULL", 1},
	{"CREATE TYPE page AS ENUM ('cart'); ALTER TABLE visit_new ALTER page TYPE page USING (page::text::page)", 1},
}

var namesABadRow = regexp.MustCompile(`ctid \(\d+,\d+\): (invalid input syntax for type integer: "sesame"|division by zero)`)

// finds reports whether the statement in a hint shows a row, or names one in a notice.
func finds(t *testing.T, source *pgtest.DB, hint string) bool {
	t.Helper()
	_, finder, _ := strings.Cut(hint, "\n")
	if strings.HasPrefix(finder, "DO ") {
		_, err := source.Try(strings.Replace(finder, "RAISE NOTICE", "RAISE", 1))
		return namesABadRow.MatchString(fmt.Sprint(err))
	}
	return source.Text(finder) != ""
}

func TestOneBadRowOfEachKindIsFoundBeyondTheSample(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newShop(t, major)
		s.source.Exec(oneOfEach)
		s.store.Exec("ALTER DATABASE " + s.store.Name + " SET pgdyno.piece_size = '512kB'")
		s.store.Close()
		var file, want []string
		for i, statement := range failingStatements {
			file, want = append(file, statement.sql+";"), append(want, fmt.Sprintf("%d|%d", i+1, statement.badRows))
			s.source.Refuses("BEGIN; DROP MATERIALIZED VIEW counted; " + statement.sql)
			s.source.Exec("ROLLBACK")
		}
		s.rehearse("DROP MATERIALIZED VIEW counted; "+strings.Join(file, "\n"), `sample => '2%', `)
		s.store.Expect(strings.Join(want, "\n"), `SELECT line, bad_rows FROM pgdyno.statements('s') WHERE state = 'fails'`)
		for i := range failingStatements {
			hint := s.store.Text(`SELECT hint FROM pgdyno.warnings WHERE code = 'fails' AND starts_with(message, $1)`,
				fmt.Sprintf("The migration fails at line %d:", i+1))
			if !finds(t, s.source, hint) {
				t.Errorf("line %d: no row is found by %s", i+1, hint)
			}
		}
		if dump := s.store.Dump(); strings.Contains(dump, "sesame") || strings.Contains(dump, "secret-1") {
			t.Error("the store has a value of a row")
		}
	})
}

func TestTheSearchSkipsWhatIsSettledAndSaysWhatItCannotCheck(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default)
	s.source.Exec(`CREATE TABLE called (n int); GRANT ALL ON called TO PUBLIC`)
	const file = `
		ALTER TABLE orders ALTER customer_id TYPE bigint, ADD UNIQUE (id, total), ADD key uuid NOT NULL DEFAULT gen_random_uuid();
		ALTER TABLE customer ADD boss int REFERENCES customer, ADD CHECK (id > 0 OR pg_terminate_backend(id));
		UPDATE item SET quantity = 1 WHERE quantity = 0;
		ALTER TABLE item ADD CONSTRAINT some_left CHECK (quantity > 0), ALTER order_id SET NOT NULL;`
	s.rehearse(file, `sample => '5%', `)
	s.store.Expect("", verdicts)
	s.store.Expect("public.item", `SELECT table_name FROM pgdyno.reads('s') WHERE purpose = 'search'`)
	s.store.Expect("5|0", `SELECT line, bad_rows FROM pgdyno.statements('s') WHERE bad_rows IS NOT NULL`)
	s.store.Expect(`The rows of public.customer could not be checked for the constraint customer_id_check (line 3), since it calls pg_terminate_backend, which pgdyno does not run on the source.
The rows of public.item could not be checked for the constraint some_left (line 5), since line 4 may change them first.
The rows of public.item could not be checked for errors of the statement (line 4), since it did not run on all of them.`,
		`SELECT message FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'unchecked'`)
	s.store.Expect("0", `SELECT count(*) FROM pgdyno.warnings WHERE hint LIKE '%pg_terminate_backend%'`)

	// On all rows the statement itself tells.
	s.rehearse(`UPDATE item SET quantity = nullif(quantity, 3); ALTER TABLE item ALTER quantity SET NOT NULL`, "")
	s.store.Expect("1|fails|on your rows it raises SQLSTATE 23502 (a NULL in a column that is NOT NULL)", verdicts)
}

func TestTheSearchFailsOnlyWhatTheServerFails(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TYPE state AS ENUM ('a');
		CREATE TABLE currency (code char(3) PRIMARY KEY, a int, b int, UNIQUE (a, b)); INSERT INTO currency VALUES ('USD', 1, 1);
		CREATE TABLE sale AS
		SELECT n AS id, CASE n WHEN 7777 THEN 'UAH' ELSE 'USD' END::varchar(3) AS code, 1 AS a, nullif(n, 7777) / n AS b,
		       '25/12/2020' AS day, CASE WHEN n <> 7777 THEN 'a' END AS kind, state 'a'
		FROM generate_series(1, 12000) n;
		CREATE TABLE visit (day int, page text) PARTITION BY LIST (day);
		CREATE TABLE visit_old PARTITION OF visit FOR VALUES IN (0); CREATE TABLE visit_new PARTITION OF visit DEFAULT;
		INSERT INTO visit VALUES (0, NULL); INSERT INTO visit SELECT generate_series(1, 12000), 'home'; ANALYZE`)
	const outcomes = `SELECT line, CASE WHEN state = 'fails' THEN state ELSE 'unchecked' END FROM pgdyno.statements('s')
		WHERE state = 'fails' OR statement ~ '^ALTER TABLE' AND EXISTS (
			SELECT FROM pgdyno.gate('s', 'time=1h') gate WHERE measure = 'unchecked' AND strpos(message, format('(line %s)', line)) > 0)`

	const sound = `SET datestyle = 'ISO, DMY'; ALTER TABLE sale ALTER day TYPE date USING day::date;
		CREATE TYPE kind AS ENUM ('a', 'new'); ALTER TABLE sale ALTER kind TYPE kind USING coalesce(kind, 'new')::kind;
		ALTER TABLE sale ALTER kind SET NOT NULL;
		DROP TABLE visit_old; ALTER TABLE visit ALTER page SET NOT NULL;
		ALTER TYPE state RENAME VALUE 'a' TO 'active'; ALTER TABLE sale ADD CHECK (state::text = 'active');`
	s.rehearse(sound, `sample => '2%', `)
	s.store.Expect("1|unchecked\n2|unchecked\n3|unchecked\n4|unchecked\n5|unchecked", outcomes)
	s.source.Exec("BEGIN;" + sound + "ROLLBACK")

	failing := []string{
		`ALTER TABLE sale ADD FOREIGN KEY (code) REFERENCES currency;`,
		`ALTER TABLE sale ADD FOREIGN KEY (a, b) REFERENCES currency (a, b) MATCH FULL;`,
	}
	s.rehearse(strings.Join(failing, "\n"), `sample => '2%', seed => 1, `)
	s.store.Expect("1|fails\n2|fails", outcomes)
	// The search cannot see the new row. These fail if the sample happens to have row 7777, and are unchecked if not.
	unchecked := []string{
		"INSERT INTO sale VALUES (7777, 'USD');\nALTER TABLE sale ADD UNIQUE (id);",
		"INSERT INTO sale VALUES (0, 'USD');\nALTER TABLE sale ADD FOREIGN KEY (code) REFERENCES currency;",
	}
	reasons := []string{"duplicates in the index sale_id_key (line 2), since line 1 may change them first", "errors of the statement (line 2)"}
	for i, statements := range unchecked {
		s.rehearse(statements, `sample => '2%', `)
		if s.store.Text(`SELECT state FROM pgdyno.statements('s') WHERE line = 2`) != "fails" {
			pgtest.Contains(t, s.store.Text(`SELECT message FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'unchecked'`), reasons[i])
		}
		s.store.Expect("2", `SELECT line FROM (`+outcomes+`) outcome`)
	}
	for _, statements := range append(failing, unchecked...) {
		s.source.Refuses("BEGIN;" + statements)
		s.source.Exec("ROLLBACK")
	}
}

func TestAChangeIsTriedOnAllRowsOrSaidNotToBe(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default)
	const unchecked = `SELECT message FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'unchecked'`
	s.source.Exec(`CREATE TABLE note (customer int REFERENCES customer); INSERT INTO note VALUES (1);
		CREATE TABLE product AS SELECT 'p' || generate_series(1, 200) AS code; ALTER TABLE product ADD UNIQUE (code)`)
	s.rehearse(`UPDATE product SET code = upper(code); INSERT INTO product VALUES ('new');
		INSERT INTO note VALUES (7);
		UPDATE item SET quantity = 100 / order_id;`, `sample => '5%', `)
	s.store.Expect("", verdicts)
	s.store.Expect("3", `SELECT line FROM pgdyno.statements('s') WHERE seconds IS NOT NULL`)
	s.store.Expect(`The rows of public.note could not be checked for errors of the statement (line 2), since it did not run on all of them.
The rows of public.item could not be checked for errors of the statement (line 3), since it did not run on all of them.`, unchecked)

	for statement, want := range map[string]string{
		`UPDATE product SET code = left(code, 2)`: "1|fails|on your rows it raises SQLSTATE 23505 (a duplicate key)",
		`INSERT INTO product VALUES ('p1')`:       "1|no_answer|it raised SQLSTATE 23505 (a duplicate key) in the twin, which may be for want of rows or values there",
	} {
		s.rehearse(statement, "")
		s.store.Expect(want, verdicts)
		s.source.Refuses(statement, "duplicate key")
	}
}

func TestLightStatementsNeitherFailNorEmptyWhatFollows(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TABLE kind (id int, code text CHECK (code <> 'none')); INSERT INTO kind VALUES (0, '13'), (1, 'x');
		CREATE TABLE dead AS SELECT 1 AS id;
		CREATE TABLE sale AS SELECT n AS id, n % 2 AS kind, NULL AS code, 'ab  ' AS tag, 'ab' AS sign FROM generate_series(1, 4000) n;
		ALTER TABLE sale ADD PRIMARY KEY (id);
		CREATE TABLE ticket (number int CHECK (number > 100), author text CHECK (author !~ '^pgdyno'));
		INSERT INTO ticket VALUES (101); CREATE SEQUENCE numbers; SELECT setval('numbers', 500);
		CREATE TABLE guarded AS SELECT 1 AS id; CREATE TABLE unused (id int);
		CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF current_user ~ '^pgdyno' THEN RAISE 'not for this role'; END IF; RETURN NEW; END $$;
		CREATE TRIGGER guard BEFORE UPDATE ON guarded FOR EACH ROW EXECUTE FUNCTION guard();
		CREATE TRIGGER guard BEFORE INSERT ON unused FOR EACH ROW EXECUTE FUNCTION guard(); ANALYZE`)
	const outcomes = `SELECT state, locked_rows FROM pgdyno.statements('s')`
	for statements, want := range map[string]string{
		`CREATE TABLE m AS TABLE kind; UPDATE sale SET code = m.code FROM m WHERE m.id = kind;
			ALTER TABLE sale ALTER code SET NOT NULL`: "rehearsed|\nrehearsed|4000\nrehearsed|0",
		`DELETE FROM kind WHERE id IN (TABLE dead); UPDATE kind SET id = code::int`: "rehearsed|\nrehearsed|",
		`CREATE TABLE m AS SELECT kind AS id FROM sale WHERE id = 7;
			UPDATE sale SET code = 'x' FROM m WHERE m.id = kind`: "rehearsed|\nno_answer|",
		`UPDATE ticket SET number = nextval('numbers')`: "no_answer|",
		`UPDATE sale SET kind = (SELECT id + 7 FROM dead) WHERE id = 7;
			ALTER TABLE sale ALTER kind SET NOT NULL`: "rehearsed|\nno_answer|",
		`UPDATE guarded SET id = 2`:       "no_answer|",
		`INSERT INTO unused VALUES (1)`:   "no_answer|",
		`UPDATE ticket SET author = user`: "no_answer|",
		`ALTER TABLE sale ALTER tag TYPE varchar(3); ALTER TABLE sale ADD CHECK (length(tag) = 3);
			ALTER TABLE sale ALTER sign TYPE char(6); ALTER TABLE sale ADD CHECK (sign ~ '^.{6}$')`: strings.Repeat("\nrehearsed|0", 4)[1:],
	} {
		s.rehearse(statements, "")
		s.store.Expect(want, outcomes)
		s.source.Exec("BEGIN;" + statements + "; ROLLBACK")
	}

	s.rehearse(`DELETE FROM kind WHERE code::int = 1`, "")
	s.store.Expect("fails|", outcomes)
	s.rehearse(`UPDATE dead SET id = length(pg_sleep(0.6)::text)`, `rounds => 1, `)
	s.store.Expect("rehearsed|t", `SELECT state, seconds >= 0.6 FROM pgdyno.statements('s')`)
}

func TestDuplicatesBehindACorruptIndexAreFound(t *testing.T) {
	t.Parallel()
	// Other rows than the index has are let in as a changed collation lets them: its search misses them.
	s := newSource(t, pgtest.Default, `
		CREATE TABLE word (spelling text COLLATE "en-x-icu" UNIQUE);
		INSERT INTO word SELECT md5(n::text) FROM generate_series(1, 3000) n;
		UPDATE pg_index SET indisunique = false WHERE indrelid = 'word'::regclass;
		INSERT INTO word VALUES (md5('7'));
		UPDATE pg_index SET indisunique = true WHERE indrelid = 'word'::regclass;
		VACUUM ANALYZE word`)
	for _, question := range []string{`indexes_of => '*', which => 'collated'`, `index => 'word_spelling_key'`} {
		s.store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		Sweep(t, s.store, OneValue+question+`, sample => '10%', source => `+quote.Literal(s.reader)+", ")
		s.store.Expect("word_spelling_key|The build will fail: 1 row of public.word would repeat a key of the index word_spelling_key.",
			`SELECT subject, message FROM pgdyno.warnings WHERE code = 'fails'`)
		s.store.Expect("f", `SELECT bool_or(passes) FROM pgdyno.gate('s', 'time=1h')`)
		if hint := s.store.Text(`SELECT hint FROM pgdyno.warnings WHERE code = 'fails'`); !finds(t, s.source, hint) {
			t.Errorf("no row is found by %s", hint)
		}
	}
}
