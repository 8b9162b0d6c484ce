package rehearsal_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

const listed = `SELECT string_agg(subject, ' ' ORDER BY subject COLLATE "C") FROM pgdyno.indexes('s') WHERE kind = 'index'`

func TestAChangedCollationFindsExactlyItsIndexes(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Exec(`
		CREATE COLLATION changed (provider = icu, locale = 'de');
		CREATE COLLATION steady (provider = icu, locale = 'sv');
		CREATE DOMAIN title AS text COLLATE changed;
		CREATE TYPE pair AS (number int, word text COLLATE changed);
		CREATE TYPE span AS RANGE (subtype = text, collation = changed);
		CREATE TABLE t (id int, word text COLLATE changed, other text COLLATE steady, raw text COLLATE "C",
		                title title, words text[] COLLATE changed, pair pair, span span);
		CREATE INDEX yes_column ON t (id, word);
		CREATE INDEX yes_clause ON t (raw COLLATE changed);
		CREATE INDEX yes_domain ON t (title);
		CREATE INDEX yes_array ON t USING gin (words);
		CREATE INDEX yes_row ON t (pair);
		CREATE INDEX yes_range ON t USING gist (span);
		CREATE INDEX yes_expression ON t (length(lower(word)));
		CREATE INDEX yes_predicate ON t (id) WHERE word > 'm';
		CREATE INDEX yes_brin ON t USING brin (word);
		CREATE INDEX yes_spgist ON t USING spgist (span);
		CREATE INDEX yes_whole_row ON t (id) WHERE pair > ROW(1, 'm')::pair;
		CREATE INDEX no_radix ON t USING spgist (word);
		CREATE INDEX steady ON t (other);
		CREATE INDEX no_number ON t (id);
		CREATE INDEX no_bytes ON t (raw);
		CREATE INDEX no_override ON t (word COLLATE "C");
		CREATE INDEX no_pattern ON t (word text_pattern_ops);
		CREATE INDEX no_hash ON t USING hash (word);
		CREATE INDEX no_include ON t (id) INCLUDE (word);
		CREATE INDEX no_equality ON t (length(word)) WHERE word = 'm';
		UPDATE pg_collation SET collversion = '1.0' WHERE collname = 'changed'`)
	sweeptest.Sweep(t, db, `indexes_of => '*', which => 'collated', `)
	const dependent = "yes_array yes_brin yes_clause yes_column yes_domain yes_expression yes_predicate yes_range yes_row yes_spgist yes_whole_row"
	db.Expect("steady "+dependent, listed)
	db.Expect(dependent, listed+` AND mismatched = '{public.changed}'`)
	db.Expect("public.changed|1.0|11|ALTER COLLATION public.changed REFRESH VERSION;",
		`SELECT name, recorded_version, indexes, refresh FROM pgdyno.collations('s') WHERE has_mismatch`)
}

func TestIndexesThatUseTheDatabasesCollationUnseen(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	source := db.Server.DatabaseWith(t, "LOCALE_PROVIDER icu ICU_LOCALE 'de'")
	source.Exec(`
		CREATE SCHEMA pgdyno_archive; CREATE TABLE pgdyno_archive.old (name text PRIMARY KEY);
		CREATE TABLE t (id int PRIMARY KEY, doc jsonb, docs jsonb[]);
		CREATE FUNCTION key_of(jsonb) RETURNS uuid IMMUTABLE RETURN md5(lower($1->>'email'))::uuid;
		CREATE INDEX yes_function ON t (key_of(doc));
		CREATE INDEX yes_array ON t USING gin (docs);
		CREATE INDEX yes_order ON t (id) WHERE doc > '"m"';
		CREATE INDEX yes_path ON t (id) WHERE doc @? '$ ? (@ like_regex "a" flag "i")';
		CREATE INDEX no_gin ON t USING gin (doc)`)
	db.Exec(`SELECT pgdyno.add_target('shop', $1)`, source.Conninfo())
	sweeptest.Sweep(t, db, `indexes_of => '*', which => 'collated', source => 'shop', `)
	db.Expect("old_pkey yes_array yes_function yes_order yes_path", listed)
}

// The database's own collation is C, so only unknown code can bring another in.
func TestAnIndexIsLeftOutOnlyIfItSurelyComparesBytes(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	for _, extension := range []string{"vector", "btree_gist", "hstore"} {
		db.Extension(extension)
	}
	db.Exec(`
		CREATE FUNCTION fold(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT length(lower($1::text COLLATE "de-x-icu"))';
		CREATE OPERATOR CLASS own_ops FOR TYPE int USING hash AS OPERATOR 1 =, FUNCTION 1 fold(int);
		CREATE TYPE mood AS ENUM ('calm');
		CREATE TABLE t (id int, word text, mood mood, tags hstore, many hstore[], point vector(2));
		CREATE INDEX yes_function ON t (fold(id));
		CREATE INDEX yes_predicate ON t (id) WHERE tags ? 'a';
		CREATE INDEX yes_class ON t USING hash (id own_ops);
		CREATE INDEX yes_extension ON t USING gin (tags);
		CREATE INDEX yes_element ON t (many);
		CREATE INDEX no_word ON t (lower(word), mood) INCLUDE (tags);
		CREATE INDEX no_gist ON t USING gist (id, word);
		CREATE INDEX no_vector ON t USING hnsw ((point::halfvec(2)) halfvec_l2_ops);
		UPDATE pg_collation SET collversion = '1.0' WHERE collname = 'de-x-icu'`)
	sweeptest.Sweep(t, db, `indexes_of => '*', which => 'collated', `)
	db.Expect("yes_class yes_element yes_extension yes_function yes_predicate", listed)
	db.Expect(`"de-x-icu"|t|5`, `SELECT name, has_mismatch, indexes FROM pgdyno.collations('s')`)
	db.Expect("0", `SELECT count(*) FROM pgdyno.indexes('s') WHERE kind = 'catalog'`)

	db.Exec(`CREATE OR REPLACE FUNCTION fold(int) RETURNS int IMMUTABLE RETURN $1; SELECT pgdyno.drop_sweep('s')`)
	sweeptest.Sweep(t, db, `indexes_of => '*', which => 'collated', `)
	db.Expect("yes_class yes_element yes_extension yes_function yes_predicate", listed+` AND collations = '{}'`)
}

func TestTheScopeOfARebuild(t *testing.T) {
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		db := pgtest.Shared(t, major).Store(t)
		db.Exec(`CREATE SCHEMA "Sales"; CREATE TABLE "Sales".t (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, n int);
			INSERT INTO t VALUES (1, 1), (2, 1); CREATE MATERIALIZED VIEW v AS TABLE t; CREATE INDEX on_view ON v (id)`)
		db.Refuses(`CREATE UNIQUE INDEX CONCURRENTLY broken ON t (n)`, "could not create unique index")
		for arguments, want := range map[string]string{
			`indexes_of => '*', `:                     `"Sales".t_pkey broken on_view public.t_pkey`,
			`indexes_of => ' "Sales".* ', `:           "t_pkey",
			`indexes_of => '*', which => 'invalid', `: "broken",
			`indexes_of => 't', which => 'INVALID', `: "broken",
			`indexes_of => 'v', which => 'invalid', `: "",
		} {
			sweeptest.Sweep(t, db, arguments)
			db.Expect("done", `SELECT state FROM pgdyno.sweeps`)
			db.Expect(want, listed)
			db.Expect(want, `SELECT string_agg(subject, ' ' ORDER BY subject COLLATE "C") FROM pgdyno.schedule('s')`)
			db.Expect(map[bool]string{true: "t", false: "f"}[arguments == `indexes_of => '*', `],
				`SELECT count(*) > 100 FROM pgdyno.indexes('s') WHERE kind = 'catalog' AND NOT is_rehearsed`)
			db.Exec(`SELECT pgdyno.drop_sweep('s')`)
		}
		db.Refuses(`SELECT pgdyno.sweep(indexes_of => 'sales*')`, "a star cannot stand there")
		db.Refuses(`SELECT pgdyno.sweep(which => 'collated')`, "Add indexes_of")
	})
}

func TestEffortGoesToLongBuildsAndNoTableStopsARebuild(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Start(t, pgtest.Default, nil).Database(t).NewRole("ALL")
	admin := db.As("postgres")
	admin.Exec(`GRANT ALL ON SCHEMA public TO PUBLIC`)
	db.Install()
	const rows = ` AS SELECT id, md5(id::text) AS name FROM generate_series(1, 150000) id;`
	admin.Exec(`CREATE TABLE secret` + rows + `CREATE INDEX unreadable ON secret (name); ANALYZE secret`)
	db.Exec(`CREATE TABLE big` + rows + `CREATE TABLE doomed` + rows + `
		CREATE INDEX long ON big (name); CREATE INDEX also_long ON big (name, id); CREATE INDEX dropped ON doomed (name);
		CREATE TABLE tiny (id int PRIMARY KEY);
		CREATE TABLE parted (id int, name text) PARTITION BY RANGE (id); CREATE INDEX ON parted (name);
		CREATE TABLE lesser PARTITION OF parted FOR VALUES FROM (0) TO (40000);
		CREATE TABLE greater PARTITION OF parted DEFAULT;
		INSERT INTO parted TABLE big; ANALYZE big, doomed, parted`)
	sweeptest.Enqueue(db, `indexes_of => '*', sample => '10%', `)
	db.Exec(`DROP TABLE doomed`)
	sweeptest.Work(t, db)

	db.Expect("done", `SELECT state FROM pgdyno.sweeps`)
	db.Expect("also_long:forecast greater_name_idx:forecast lesser_name_idx:scaled long:forecast tiny_pkey:rough unreadable:rough",
		`SELECT string_agg(subject || ':' || basis, ' ' ORDER BY subject) FROM pgdyno.schedule('s') WHERE seconds > 0 AND subject <> 'dropped'`)
	pgtest.Contains(t, db.Text(`SELECT reason FROM pgdyno.schedule('s') WHERE subject = 'unreadable'`), "secret")
	db.Expect("", `SELECT reason FROM pgdyno.schedule('s') WHERE subject = 'tiny_pkey'`)
	db.Expect("f", `SELECT bool_and(passes) FROM pgdyno.gate('s', 'time=1h')`)
	// One table's samples serve all its indexes.
	db.Expect("2", `SELECT count(*) FROM _pgdyno.dataset JOIN _pgdyno.source ON source.id = source_id WHERE source.table_name = 'public.big' AND share < 1`)
	db.Expect("t", `SELECT slowdown >= 1 FROM pgdyno.schedule_totals('s') WHERE lanes = 2`)
	db.ExpectTidy()
}
