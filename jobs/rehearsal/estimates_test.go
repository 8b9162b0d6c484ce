package rehearsal_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// wrongSizes lists the subjects whose forecast misses the real index of that name by more than the share $1.
const wrongSizes = `
	SELECT count(*), string_agg(format('%s: %s for %s', subject, index_bytes, real), ', ') FILTER (WHERE abs(index_bytes / real - 1) > $1::float8)
	FROM pgdyno.forecast('s'), LATERAL (SELECT sum(pg_relation_size(relid)) AS real
	                                    FROM (SELECT relid FROM pg_partition_tree(subject::regclass) UNION SELECT subject::regclass) parts) built`

func TestTheSizeOfABtreeWhoseKeysRepeat(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`SELECT setseed(0);
		CREATE TABLE t AS SELECT (random() * 100000)::int AS scattered, n / 3 AS adjacent, exp(random() * 10)::int AS skewed, md5((n % 5)::text) AS few
		                  FROM generate_series(1, 300000) n;
		CREATE INDEX ON t (scattered); CREATE INDEX ON t (adjacent); CREATE INDEX ON t (skewed); CREATE INDEX ON t (few);
		CREATE INDEX ON t (scattered) WITH (deduplicate_items = off); CREATE INDEX ON t ((scattered / 2)) WHERE skewed > 20`)
	Sweep(t, store, `indexes_of => 't', sample => '1/32', seed => 1, `+Serial+OneValue)
	store.Expect("6|", wrongSizes, "0.1")
	store.ExpectTidy()
}

func TestTheSizeOfGinHashAndBrinIndexes(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`SELECT setseed(0);
		CREATE TABLE t AS SELECT n / 3 AS id, jsonb_build_object('kind', n % 3, 'campaign', exp(random() * 8)::int, 'referrer', 'r' || (random() ^ 4 * 20000)::int) AS details,
		                         ARRAY[n % 7, exp(random() * 9)::int] AS tags
		                  FROM generate_series(1, 200000) n;
		CREATE INDEX ON t USING gin (details); CREATE INDEX ON t USING gin (details jsonb_path_ops); CREATE INDEX ON t USING gin (tags);
		CREATE INDEX ON t USING hash (id); CREATE INDEX ON t USING brin (id) WITH (pages_per_range = 1)`)
	Sweep(t, store, `indexes_of => 't', sample => '1/32', seed => 1, `+Serial+OneValue)
	store.Expect("5|", wrongSizes, "0.25")
}

// On the sample a key's rows stand beside it, in lists so long that a page is far fuller than with short ones.
func TestTheSizeOfAGinIndexWhoseListsBecomeTrees(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT ARRAY(SELECT 16 * place + (hashint4(16 * n + place) & 15) FROM generate_series(0, 15) place) AS tags
		                         FROM generate_series(1, 200000) n;
		CREATE INDEX ON t USING gin (tags)`)
	Sweep(t, store, `indexes_of => 't', sample => '1/6', seed => 1, `+Serial+OneValue)
	store.Expect("1|", wrongSizes, "0.15")
}

func TestKeysThatCannotBeCountedGetAnUpperBound(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	// bit has no hash function.
	store.Exec(`CREATE TABLE t AS SELECT n::bit(8) AS flags FROM generate_series(1, 20000) n`)
	Sweep(t, store, `ddl => 'CREATE INDEX ON t (flags)', sample => '1/32', `+Serial+OneValue)
	pgtest.Contains(t, store.Text(`SELECT caveat FROM pgdyno.forecast('s')`), "keys could not be counted")
	pgtest.Contains(t, store.Text(Warning, "keys_uncounted"), "upper bound")
	store.Exec(`CREATE INDEX built ON t (flags)`)
	store.Expect("t|t", `SELECT bytes_are_upper_bounds, index_bytes >= pg_relation_size('built') FROM pgdyno.totals('s') WHERE subject IS NULL`)
}

func TestEqualPartitionsAreCounted(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE TABLE days (day int, id int) PARTITION BY LIST (day);
		DO $$ BEGIN FOR day IN 0..729 LOOP EXECUTE format('CREATE TABLE day_%s PARTITION OF days FOR VALUES IN (%1$s)', day); END LOOP; END $$;
		INSERT INTO days SELECT n % 730, n FROM generate_series(1, 197100) n;
		CREATE TABLE plain AS SELECT n AS id, repeat('x', n / 5000) AS note FROM generate_series(1, 500000) n`)
	for table, rows := range map[string]string{"days": "197100", "plain": "500000"} {
		store.Exec(`SELECT pgdyno.sweep(name => $1::text, ddl => format('CREATE INDEX ON %s (id)', $1::text), sample => '10%')`, table)
		store.Expect("t", `SELECT abs(table_rows / $2::float8 - 1) < 0.02 FROM pgdyno.subjects WHERE sweep = $1`, table, rows)
	}
}

// The server's own sort is the judge: a build that spills fails.
func TestAKeysWidthHasItsPaddingAndItsBitmap(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT n AS id, CASE WHEN n % 10 = 0 THEN n END AS rare, true AS flag, n::int8 AS big FROM generate_series(1, 100000) n;
		SET temp_file_limit = 0; SET max_parallel_maintenance_workers = 0`)
	for _, key := range []string{"rare, id", "flag, big, flag"} {
		index := "CREATE INDEX ON t (" + key + ")"
		store.Exec(`SELECT pgdyno.sweep(name => $1, ddl => $2)`, strings.ReplaceAll(key, ", ", "_"), index)
		const memory = `SELECT set_config('maintenance_work_mem', round(needed_kb * $2::float8)::text, false) FROM pgdyno.subjects WHERE sweep = replace($1, ', ', '_')`
		store.Exec(memory, key, "0.9")
		store.Refuses(index, "temp_file_limit")
		store.Exec(memory, key, "1.1")
		store.Exec(index)
	}
}

func TestAnInlinedFunctionNeedNotBeParallelSafe(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT n AS id FROM generate_series(1, 1000) n;
		CREATE FUNCTION inlined(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 + 1';
		CREATE FUNCTION called(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
		CREATE FUNCTION wrapped(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT public.called($1) + 1'`)
	for function, want := range map[string]string{"inlined": "", "called": "public.called(integer)", "wrapped": "public.called(integer)"} {
		store.Exec(`SELECT pgdyno.sweep(name => $1::text, ddl => format('CREATE INDEX ON t (%s(id))', $1::text))`, function)
		store.Expect(want, `SELECT unsafe_function FROM _pgdyno.definition ORDER BY id DESC LIMIT 1`)
	}
}

func TestASearchAndACensusThatHangAreGivenUp(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE TABLE t AS SELECT n AS id FROM generate_series(1, 20000) n`)
	pgtest.NewGate(store, "current_query() NOT LIKE '%CREATE INDEX%'")
	Sweep(t, store, `ddl => 'CREATE INDEX ON t USING `+pgtest.GatedIndex+`', sample => '1/32', `+Serial+OneValue)
	store.Expect("t", `SELECT keys_query IS NOT NULL FROM _pgdyno.definition`)
	pgtest.Contains(t, store.Text(`SELECT caveat FROM pgdyno.forecast('s')`), "keys could not be counted", "upper bound")
	pgtest.Contains(t, store.Text(Warning, "expression_unchecked"), "a piece of the search took too long")
}

func TestATableBeyondTheCacheIsTimed(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"effective_cache_size": "2MB"}).Store(t)
	store.Exec(`CREATE TABLE t AS SELECT n AS id FROM generate_series(1, 200000) n`)
	Sweep(t, store, `ddl => 'CREATE INDEX ON t (id)', sample => '1/32', `+Serial+OneValue)
	pgtest.Contains(t, store.Text(`SELECT caveat FROM pgdyno.forecast('s')`), "as measured by reading parts of the table")
}

func TestTheSampleOfALongKeyOutgrowsTheProcessorsCaches(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`CREATE TABLE parts (id int, token uuid) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO parts SELECT n, gen_random_uuid() FROM generate_series(1, 4000) n; ANALYZE`)
	for key, want := range map[string]string{"token": "0.03125", "id": ""} {
		db.Exec(`SELECT pgdyno.sweep(name => 's', ddl => 'CREATE INDEX ON parts (` + key + `)')`)
		db.Expect(want, `SELECT _pgdyno.share_beyond_caches(definition, dataset) FROM _pgdyno.definition, _pgdyno.dataset`)
		db.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}

// Rows that lie together often share keys, which a GIN build finds much sooner than new ones.
func TestOnlyASampleForGinKeepsNeighbours(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE UNLOGGED TABLE t WITH (fillfactor = 10) AS SELECT ARRAY[n] AS tags FROM generate_series(1, 260000) n`)
	for method, want := range map[string]string{"gin": "t", "btree": "f"} {
		Sweep(t, store, `ddl => 'CREATE INDEX ON t USING `+method+` (tags)', sample => '1/4', rounds => 1, keep => true, `+Serial+OneValue)
		largest := store.Text(`SELECT table_name FROM _pgdyno.dataset WHERE share < 1 ORDER BY share DESC LIMIT 1`)
		store.Expect("t|"+want, `SELECT count(*) BETWEEN 60000 AND 66000, avg((step = 1)::int) > 0.9
			FROM (SELECT tags[1] - lag(tags[1]) OVER (ORDER BY tags) AS step FROM pgdyno_scratch.`+largest+`) steps`)
		store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		Work(t, store)
	}
}
