package observed_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const crates = `
	CREATE TABLE crate AS SELECT n AS id, md5(n::text) AS code FROM generate_series(1, 3000) n;
	ALTER TABLE crate ADD PRIMARY KEY (id);`

// verdicts has a row for each statement that is the user's.
const verdicts = `SELECT state, note FROM pgdyno.statements('s') WHERE line IS NOT NULL`

func TestAStatementFailsInTheServersWords(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	for _, ddl := range []string{
		`ALTER TABLE crates ADD note text`,
		`ALTER TABLE crate ADD PRIMARY KEY (code)`,
		`UPDATE crate SET code = WHERE id = 1`,
	} {
		_, err := source.Try(ddl)
		message, _ := hint.Split(err)
		plan(t, source, ddl).Expect("fails|"+message, verdicts)
	}
}

func TestWhatOnlyATwinWouldRefuseDoesNotFail(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, 18, crates+`CREATE TABLE label (crate int REFERENCES crate); CREATE SEQUENCE ticket`)
	const ddl = `
		BEGIN;
		CREATE TYPE shade AS ENUM ('dark');
		ALTER TYPE shade ADD VALUE 'light';
		ALTER TABLE crate ADD shade shade DEFAULT 'light';
		COMMIT;
		INSERT INTO label VALUES (1);
		SELECT setval('ticket', coalesce(max(id), 0)) FROM crate;
		DO $$ BEGIN SET ROLE pg_monitor; END $$;`
	plan(t, source, ddl).Expect("8|no_answer|\n9|no_answer|", `SELECT line, state, work FROM pgdyno.statements('s') WHERE state <> 'rehearsed'`)
	source.Restore(ddl)
}

func TestWhatWouldGoAnotherWayInATwinHasNoAnswer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, crates+`CREATE TABLE twice AS SELECT 1 AS id FROM crate LIMIT 2`)
	source.Refuses(`CREATE UNIQUE INDEX CONCURRENTLY once ON twice (id)`, "could not create")
	plan(t, source, `
		ALTER TABLE twice ADD UNIQUE USING INDEX once;
		DO $$ BEGIN IF pg_relation_size('crate') > 0 THEN ALTER TABLE crate ALTER id TYPE bigint; END IF; END $$;
		DO $$ BEGIN IF current_database() <> '`+source.Name+`' THEN RAISE 'not here'; END IF; END $$;
		INSERT INTO crate SELECT generate_series(id, 1000000) FROM twice;`).Expect(
		`no_answer|an INVALID index has that name, and would stay so; first run DROP INDEX CONCURRENTLY public.once
no_answer|it goes by pg_relation_size, which tells it nothing in an empty twin
no_answer|a twin is another database, with another role, and there it failed with: not here
no_answer|it was not timed, since line 3 comes before it and has no answer`, verdicts)
}

// Before 19 the server knows no such statement.
func TestRepackIsARewriteAndItsConcurrentFormHasNoAnswer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	want := "fails||nothing"
	if source.Server.Binaries.Major >= 19 {
		want = "rehearsed|{rewrite}|reads and writes"
	}
	store := source.Server.Store(t)
	Sweep(t, store, arguments(source, `REPACK (CONCURRENTLY false) crate USING INDEX crate_pkey`))
	store.Expect(want, `SELECT state, work, blocks FROM pgdyno.statements('s')`)
	plan(t, source, `REPACK (ANALYZE, CONCURRENTLY) crate`).Expect("no_answer|t", `SELECT state, note LIKE '%live writes%' FROM pgdyno.statements('s')`)
}

func TestOldStyleStringsFailWhereTheServerHasNone(t *testing.T) {
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	want := map[bool]string{false: "rehearsed", true: "fails"}[source.Server.Binaries.Major >= 19]
	plan(t, source, `SET standard_conforming_strings = 'off'; CREATE INDEX ON crate (code)`).
		Expect(want, `SELECT state FROM pgdyno.statements('s') WHERE position = 1`)
}

func TestAnOldStyleBackslashHasNoAnswer(t *testing.T) {
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	if source.Server.Binaries.Major >= 19 {
		t.Skip("the server has no old-style strings")
	}
	plan(t, source, `
		COMMENT ON TABLE crate IS 'before\n';
		BEGIN; SET LOCAL standard_conforming_strings = off; COMMENT ON TABLE crate IS 'within\n'; COMMIT;
		COMMENT ON TABLE crate IS 'after\n';
		SET standard_conforming_strings TO false;
		COMMENT ON TABLE crate IS E'explicit\n'; COMMENT ON TABLE crate IS 'plain';
		DO $$ BEGIN COMMENT ON TABLE crate IS 'code\n'; END $$;
		RESET ALL; COMMENT ON TABLE crate IS 'reset\n'`).
		Expect("{within,code}", `
			SELECT array_agg(substring(statement FROM $re$'(\w+)$re$) ORDER BY position) FROM pgdyno.statements('s')
			WHERE note LIKE '%backslash%' AND state = 'no_answer'`)
}

func TestAStatementThatDidNotRunMayBlockReadsToo(t *testing.T) {
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	const blocks = `SELECT blocks FROM pgdyno.totals('s') WHERE subject IS NULL`
	plan(t, source, "CREATE INDEX ON crate (code);\n\\i more.sql").Expect("", blocks)
	plan(t, source, "ALTER TABLE crate ALTER id TYPE bigint;\n\\i more.sql").Expect("reads and writes", blocks)
}

func TestAnOldStyleQuoteIsRefused(t *testing.T) {
	t.Parallel()
	pgtest.Store(t).Refuses(`SELECT pgdyno.sweep(ddl => $$SET standard_conforming_strings = off; COMMENT ON TABLE t IS 'it\'s; fine, it\'s'$$)`,
		"standard_conforming_strings off", "Write the quote twice")
}

func TestAnIndexOnANameThatWasPassedOnIsNoDuplicate(t *testing.T) {
	t.Parallel()
	source := newSource(t, pgtest.Default, crates)
	const duplicates = `SELECT count(*) FROM pgdyno.warnings WHERE code = 'index_exists'`
	plan(t, source, `ALTER TABLE crate ALTER id TYPE bigint; CREATE INDEX again ON crate (id)`).Expect("1", duplicates)
	plan(t, source, `ALTER TABLE crate RENAME id TO old; ALTER TABLE crate RENAME code TO id; CREATE INDEX again ON crate (id)`).Expect("0", duplicates)
}

func TestACopyIsCompressedAsOnItsSource(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, `CREATE TABLE page AS SELECT repeat(md5(n::text), 200) AS body FROM generate_series(1, 10) n`)
	other := source.Text(`SELECT min(method) FROM pg_settings, unnest(enumvals) method WHERE name = 'default_toast_compression' AND method <> setting`)
	if other == "" {
		pgtest.Lacks(t, "a server with lz4")
	}
	source.Exec(`ALTER DATABASE ` + source.Name + ` SET default_toast_compression = ` + other)
	store := source.Server.Store(t)
	Sweep(t, store, `keep => true, `+arguments(source, `CREATE INDEX ON page (md5(body))`))
	twin, table := InTwin(store)
	twin.Expect(other, `SELECT DISTINCT pg_column_compression(body) FROM `+table)
}

func TestMovingATableBetweenTablespacesHasNoAnswer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := pgtest.Start(t, 18, pgtest.Settings{"allow_in_place_tablespaces": "on"}).Database(t)
	source.Exec(`CREATE TABLESPACE slow LOCATION ''`)
	source.Exec(crates + `ALTER TABLE crate SET TABLESPACE slow`)
	plan(t, source, `ALTER TABLE crate SET TABLESPACE pg_default; ALTER TABLE crate SET TABLESPACE slow`).
		Expect("no_answer\nno_answer", `SELECT state FROM pgdyno.statements('s')`)
}

// expectRealBuilds works the sweep, runs its migration on the source, and compares the sizes of the indexes.
func expectRealBuilds(t *testing.T, source *pgtest.DB, ddl string, indexes ...string) *pgtest.DB {
	t.Helper()
	store := source.Server.Store(t)
	Sweep(t, store, Serial+arguments(source, ddl))
	store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	source.Restore(ddl)
	store.Expect(source.Text(`SELECT name, sum(pg_relation_size(coalesce(relid, name))) FROM unnest($1::regclass[]) name
		LEFT JOIN pg_partition_tree(name) ON true GROUP BY name ORDER BY name::text`, "{"+strings.Join(indexes, ",")+"}"),
		`SELECT subject, index_bytes FROM pgdyno.results ORDER BY subject`)
	return store
}

func TestABuildIsTimedOnWhatTheStatementsBeforeItLeave(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, crates+`
		CREATE TABLE pallet AS TABLE crate;
		CREATE FUNCTION folded(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN left($1, 1); END';
		CREATE FUNCTION dated(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN left($1, 1); END';
		CREATE INDEX by_code ON crate (dated(code))`)
	store := expectRealBuilds(t, source, `
		CREATE OR REPLACE FUNCTION folded(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 || $1; END';
		DROP FUNCTION dated CASCADE;
		CREATE INDEX by_fold ON crate (folded(code));
		CREATE INDEX IF NOT EXISTS by_code ON crate (code);
		ALTER TABLE pallet ADD tag text;
		DO $$ BEGIN UPDATE pallet SET tag = code; COMMIT; END $$;
		CREATE INDEX CONCURRENTLY by_tag ON pallet (tag);`, "by_code", "by_fold", "by_tag")
	store.Expect(`rehearsed|nothing|{}
rehearsed|reads and writes|{}
rehearsed|writes|{build}
rehearsed|writes|{build}
rehearsed|reads and writes|{}
rehearsed|writes|{scan,rows}
rehearsed|nothing|{build}`, `SELECT state, blocks, work FROM pgdyno.statements('s')`)
}

func TestABuildOnValuesThatCameThroughANewTableHasNoAnswer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	plan(t, newSource(t, pgtest.Default, crates+`CREATE TABLE pallet AS TABLE crate`), `
		CREATE TABLE mapping (id int, tag text);
		INSERT INTO mapping TABLE pallet;
		ALTER TABLE crate ADD tag text;
		UPDATE crate SET tag = mapping.tag FROM mapping WHERE mapping.id = crate.id;
		CREATE INDEX ON crate (tag);`).Expect(
		"no_answer|its table takes values from one that the migration fills, and only the indexed table is copied", verdicts+` AND line = 6`)
}

func TestATwinFindsTheLettersThatTheSourceFinds(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := pgtest.Shared(t, pgtest.Default).DatabaseWith(t, `ENCODING UTF8 LOCALE 'C.UTF-8'`)
	source.Exec(`CREATE EXTENSION pg_trgm;
		CREATE TABLE guest AS SELECT translate(md5(n::text), '0123456789abcdef', 'абвгдежзиклмнопр') AS name FROM generate_series(1, 2000) n;
		GRANT SELECT ON guest TO PUBLIC`)
	const ddl = `CREATE INDEX by_name ON guest USING gin (name gin_trgm_ops)`
	store := source.Server.Store(t)
	store.Expect("C", `SELECT datctype FROM pg_database WHERE datname = current_database()`)
	Sweep(t, store, Serial+arguments(source, ddl))
	source.Exec(ddl)
	store.Expect(source.Text(`SELECT pg_relation_size('by_name')`), `SELECT index_bytes FROM pgdyno.results`)
}

func TestHiddenPartitionsAndOwnConfigurationsAreCopied(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source := newSource(t, pgtest.Default, `
		CREATE SCHEMA hidden;
		CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
		CREATE TABLE note (id int, config regconfig, body text) PARTITION BY HASH (id);
		CREATE TABLE hidden.note_0 PARTITION OF note FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE hidden.note_1 PARTITION OF note FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO note SELECT n, 'words', md5(n::text) FROM generate_series(1, 3000) n`)
	expectRealBuilds(t, source, `CREATE INDEX by_words ON note (to_tsvector(config, body))`, "by_words")
	source.Exec(`DROP INDEX by_words`)
	expectRealBuilds(t, source, `ALTER TABLE note RENAME body TO text; CREATE INDEX by_words ON note (to_tsvector(config, text))`, "by_words")
}
