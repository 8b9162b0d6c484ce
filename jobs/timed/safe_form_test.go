package timed_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const yard = `
	DROP TABLE IF EXISTS crate, pallet, label;
	CREATE TABLE pallet (id int PRIMARY KEY);
	CREATE TABLE crate (id int, pallet int, weight int, price int, "Name" text);
	CREATE TABLE label (id int, cents int, size int);
	INSERT INTO pallet SELECT generate_series(1, 100);
	INSERT INTO crate SELECT n, 1 + n % 100, n, n, 'crate' FROM generate_series(1, 3000) n;
	INSERT INTO label SELECT n, n, n FROM generate_series(1, 3000) n;`

const unsafeFile = `
	ALTER TABLE crate ADD FOREIGN KEY (pallet) REFERENCES pallet;
	ALTER TABLE crate ADD CONSTRAINT "Heavy" CHECK (weight > 0), ALTER COLUMN "Name" SET NOT NULL;
	ALTER TABLE crate ADD PRIMARY KEY (id);
	ALTER TABLE label ALTER cents TYPE bigint USING cents * 100;
	ALTER TABLE label ALTER size TYPE bigint;`

func TestASafeFormEndsAsItsFileDoesAfterACutAtAnyLine(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, yard)
		s.rehearse(unsafeFile, `concurrently => true, `)
		s.store.Expect("", verdicts)
		s.store.Expect("writes|nothing|t|t\nreads and writes|nothing|t|t\nreads and writes|nothing|t|t\n"+
			"reads and writes|reads and writes|t|t\nreads and writes|reads and writes|t|f",
			`SELECT written_blocks, blocks, written_seconds > 0, seconds IS NOT NULL FROM pgdyno.statements('s')`)
		s.store.Expect("public.label", `SELECT table_name FROM pgdyno.blocked_tables('s')`)

		s.source.Restore(unsafeFile)
		want := s.source.Dump()
		statements := s.store.Column(`SELECT replace(statement, E'\n', ' ') FROM pgdyno.runbook('s')`)
		for cut := range statements {
			if cut > 0 && strings.HasPrefix(statements[cut-1], "SET ") {
				continue
			}
			s.source.Exec(yard)
			for _, part := range [][]string{statements[:cut], statements} {
				s.source.Close()
				for _, statement := range part {
					s.source.Exec(statement)
				}
			}
			pgtest.ExpectSameLines(t, "after a cut before "+statements[cut], want, s.source.Dump())
		}
	})
}

func TestAScriptThatIsRunAgainSkipsTheTransactionsThatItHasCommitted(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, yard)
	const files = `-- pgdyno file: V1__cents.sql
		UPDATE crate SET price = price * 100;
		ALTER TABLE crate ALTER weight SET NOT NULL;
-- pgdyno file: V2__shelf.sql
		ALTER TABLE label ADD shelf int;
		CREATE INDEX by_shelf ON label (shelf);
		ALTER TABLE pallet ADD UNIQUE (id);
-- pgdyno file: V3__box.sql
		CREATE TABLE box (id int);
		INSERT INTO box VALUES (1);
-- pgdyno file: V4__no_sign.sql
		UPDATE label SET cents = cents + 1;
		ALTER TABLE label RENAME size TO width;
-- pgdyno file: lone.sql
		CREATE TEMP TABLE raise (step int);
		INSERT INTO raise VALUES (5);
		INSERT INTO box SELECT step FROM raise;
		UPDATE crate SET weight = weight + 1;
		UPDATE crate SET price = price + step FROM raise;`
	s.rehearse(files, `concurrently => true, `)
	s.source.Restore(files)
	want := sortedDump(s.source)
	script := s.store.Text(`SELECT pgdyno.script('s')`)
	parts := strings.SplitAfter(script, ";\n\n")
	for cut := range len(parts) {
		s.source.Exec("DROP TABLE box;" + yard)
		_ = s.source.TryScript(strings.Join(parts[:cut], "")) // it may end within an \if
		s.source.Restore(script)
		pgtest.ExpectSameLines(t, fmt.Sprint("after a cut before part ", cut), want, sortedDump(s.source))
	}
	pgtest.Contains(t, parts[slices.IndexFunc(parts, func(part string) bool { return strings.Contains(part, "USING INDEX") })], "FOR attempt IN")
}

func TestAScriptSkipsNothingAtFirstAndAllThatItHasCommittedThen(t *testing.T) {
	t.Parallel()
	const tables = yard + `
		CREATE SCHEMA app; CREATE TABLE app.box (id int);
		CREATE TABLE tag (id int); CREATE FUNCTION retire() RETURNS void LANGUAGE plpgsql AS 'BEGIN ALTER TABLE tag RENAME TO old_tag; END';
		CREATE TABLE vehicle (id int); CREATE TABLE car (colour text) INHERITS (vehicle);
		ALTER TABLE crate ALTER id SET NOT NULL;`
	const files = `-- pgdyno file: V1__schema.sql
		ALTER SCHEMA app RENAME TO old_app; CREATE SCHEMA app; CREATE TABLE app.box (id bigint, size int);
-- pgdyno file: V2__function.sql
		SELECT retire(); CREATE TABLE tag (code text);
-- pgdyno file: V3__inherited.sql
		ALTER TABLE vehicle ADD colour text, ADD year int;
-- pgdyno file: V4__half_there.sql
		UPDATE label SET cents = cents * 2 WHERE id = 1;
		ALTER TABLE crate ALTER id SET NOT NULL, ALTER weight SET NOT NULL;
-- pgdyno file: V5__passing.sql
		CREATE TABLE stage (id int); UPDATE pallet SET id = id + 1000; DROP TABLE stage;
		ALTER TABLE label ALTER size SET NOT NULL;
-- pgdyno file: V6__unless.sql
		UPDATE label SET size = size * 2 WHERE id = 2; ALTER TABLE label ADD COLUMN IF NOT EXISTS shelf int;
-- pgdyno file: V7__not_valid.sql
		ALTER TABLE pallet ADD height int; ALTER TABLE pallet ADD CONSTRAINT low CHECK (height < 9) NOT VALID;
-- pgdyno file: V8__valid.sql
		ALTER TABLE pallet VALIDATE CONSTRAINT low;
-- pgdyno file: V9__moved.sql
		ALTER TABLE old_app.box ALTER id SET DEFAULT 1;
-- pgdyno file: zone.sql
		BEGIN; SET timezone = 'Asia/Tokyo'; ALTER TABLE pallet ADD at timestamptz; COMMIT;
		UPDATE pallet SET at = timestamp '2026-01-01';`
	s := newSource(t, pgtest.Default, tables)
	s.rehearse(files, `concurrently => true, `)
	script := s.store.Text(`SELECT pgdyno.script('s')`)
	asWritten := newSource(t, pgtest.Default, tables).source
	asWritten.Restore(files)
	for run := range 2 {
		s.source.Restore(script)
		pgtest.ExpectSameLines(t, fmt.Sprint("after run ", run+1), sortedDump(asWritten), sortedDump(s.source))
	}
}

// sortedDump is for a database that may have its rows in another order.
func sortedDump(db *pgtest.DB) string {
	return strings.Join(slices.Sorted(strings.Lines(db.Dump())), "")
}

func TestNotNullHasASafeFormOnlyWhereThatEndsAlike(t *testing.T) {
	t.Parallel()
	const tables = yard + `CREATE TABLE lid () INHERITS (label); ALTER TABLE crate ADD CONSTRAINT priced NOT NULL price NOT VALID;`
	const files = `ALTER TABLE ONLY label ALTER size SET NOT NULL;
		ALTER TABLE crate ALTER price SET NOT NULL;
		BEGIN; ALTER TABLE crate ALTER weight SET NOT NULL;
		CREATE TABLE archive (LIKE crate INCLUDING ALL); COMMIT;`
	s := newSource(t, 18, tables)
	s.rehearse(files, `concurrently => true, `)
	s.store.Expect("", verdicts)
	s.store.Expect("1|nothing\n2|reads and writes\n3|reads and writes", `SELECT line, blocks FROM pgdyno.statements('s') WHERE seconds > 0`)
	s.source.Restore(files)
	want := s.source.Dump()
	s.source.Exec("DROP TABLE lid, archive;" + tables)
	s.source.Restore(s.store.Text(`SELECT pgdyno.script('s')`))
	pgtest.ExpectSameLines(t, "the schema", want, s.source.Dump())
}

func TestASafeFormKeepsNoWriterWaitingBehindAnOpenTransaction(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newSource(t, pgtest.Default, yard)
	const file = `-- pgdyno file: V1__rules.sql
		ALTER TABLE crate ADD FOREIGN KEY (pallet) REFERENCES pallet;
		ALTER TABLE crate ALTER weight SET NOT NULL;
		ALTER TABLE label ADD CHECK (size > 0);
		ALTER TABLE label RENAME size TO width;
		ALTER TABLE pallet ALTER id TYPE bigint;`
	s.rehearse(file, `concurrently => true, `)
	pgtest.Contains(t, s.store.Text(Warning, "no_concurrent_form"),
		"There is no form of line 3 that lets writes go on.|Its validation would have to wait for the commit, which line 4 forbids",
		"There is no form of line 5 that lets writes go on.|A rewrite has none.")

	s.rehearse(strings.Join(strings.Split(file, "\n")[:3], "\n"), `concurrently => true, `)
	script := s.store.Text(`SELECT pgdyno.script('s')`)
	open, writer := s.source.As("postgres"), s.source.As("postgres")
	open.Exec(`BEGIN; UPDATE crate SET price = 0 WHERE id = 1`)
	ctx, ended := context.WithCancelCause(t.Context())
	go func() { ended(s.source.TryScript(script)) }()
	// The server's own timeout judges each wait. The script must give way twice before the transaction ends.
	writer.Exec(`SET lock_timeout = '1s'`)
	for waits := map[string]bool{}; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		since := writer.Text(`SELECT waitstart FROM pg_locks WHERE NOT granted AND relation = 'crate'::regclass
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
		writer.Exec(`UPDATE crate SET price = price + 1 WHERE id = 2`)
		if since != "" && !waits[since] {
			if waits[since] = true; len(waits) == 2 {
				open.Exec(`COMMIT`)
			}
		}
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	s.source.Expect("crate_pallet_fkey|t|t", `SELECT conname, convalidated, attnotnull
		FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attname = 'weight' WHERE contype <> 'n'`)
}
