package sql_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var orderings = []string{"sorted", "random", "reversed", "nearly_sorted"}

func TestEveryOrderingIsAnExactPermutation(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.OneOf(rapid.IntRange(1, 5000), rapid.SampledFrom([]int{1, 2, 3, 100, 101, 1023, 1024, 1025})).Draw(t, "rows")
		db.Exec(`DROP TABLE IF EXISTS g`)
		db.Exec(`SELECT pgdyno.generate('g', $1, $2, seed => $3)`,
			fmt.Sprint(rows), rapid.SampledFrom(orderings).Draw(t, "ordering"), fmt.Sprint(rapid.Int64().Draw(t, "seed")))
		want := fmt.Sprintf("%d|%[1]d|1|%[1]d|1", rows)
		if got := db.Text(`SELECT count(*), count(DISTINCT id), min(id), max(id), count(DISTINCT name) FROM g`); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestPhysicalOrder(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, ordering := range orderings {
		db.Exec(`SELECT pgdyno.generate($1, 100000, $1, seed => 3)`, ordering)
	}
	const placed = `SELECT count(*) FILTER (WHERE id = place), count(*) FILTER (WHERE id = 100001 - place)
		FROM (SELECT id, row_number() OVER (ORDER BY ctid) AS place FROM %s) t`
	db.Expect("100000|0", fmt.Sprintf(placed, "sorted"))
	db.Expect("0|100000", fmt.Sprintf(placed, "reversed"))
	db.Expect("t", `SELECT count BETWEEN 99000 AND 99010 FROM (`+fmt.Sprintf(placed, "nearly_sorted")+`) t (count, reversed)`)
}

// A mere stride is a permutation too, but sorts much faster than a shuffle, since it is predictable.
func TestRandomIsLikeAShuffle(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for seed, rows := range []string{"65536", "70001", "131071"} {
		db.Exec(`DROP TABLE IF EXISTS g`)
		db.Exec(`SELECT pgdyno.generate('g', $1, 'random', seed => $2)`, rows, fmt.Sprint(seed))
		// In a shuffle, half of the steps rise, two thirds turn round, and about 74% differ in length.
		db.Expect("t|t|t|t|t", `
			SELECT abs(corr(id, place)) < 0.02, abs(corr(id, before)) < 0.02, abs(avg((id > before)::int) - 0.5) < 0.01,
			       abs(avg(((id > before) <> (after > id))::int) - 2.0 / 3) < 0.01, count(DISTINCT id - before) > 0.7 * count(*)
			FROM (SELECT id, row_number() OVER w AS place, lag(id) OVER w AS before, lead(id) OVER w AS after FROM g WINDOW w AS (ORDER BY ctid)) t`)
	}
}

func TestSlotsOfTheLargestTablesStayInRange(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, ordering := range orderings {
		for _, distinct := range []string{"NULL", "60000000000"} {
			query := db.Text(`SELECT _pgdyno.keys_query(ROW(1::bigint << 36, $1::text, 'int8'::text, `+distinct+`::bigint, 9::bigint),
				'(1::bigint << 36) - 5000', '(1::bigint << 36) - 1')`, ordering)
			db.Expect("5000|t|t", `SELECT count(*), count(DISTINCT id) > 4000, min(id) >= 1 AND max(id) <= 1::bigint << 36 FROM (`+query+`) k`)
		}
	}
}

func TestEveryKeyFollowsTheOrdering(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	for key, typ := range map[string]string{
		"int4": "integer", "int8": "bigint", "uuid": "uuid", "text": "text", "timestamptz": "timestamp with time zone",
		"numeric": "numeric", "point": "point", "int4[]": "integer[]", "vector(3)": "vector(3)",
	} {
		rank := map[string]string{"point": "id[0]"}[key]
		if rank == "" {
			rank = "id"
		}
		db.Exec(`DROP TABLE IF EXISTS g, few`)
		db.Exec(`SELECT pgdyno.generate('g', 3000, 'sorted', $1), pgdyno.generate('few', 3000, 'random', $1, 100)`, key)
		db.Expect(typ, `SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'g'::regclass AND attname = 'id'`)
		db.Expect("2999", `SELECT count(*) FROM (SELECT `+rank+` > lag(`+rank+`) OVER (ORDER BY ctid) AS rises FROM g) t WHERE rises`)
		db.Expect("100|30|30", `SELECT count(*), min(n), max(n) FROM (SELECT count(*) AS n FROM few GROUP BY id::text) t`)
	}
}

// A seed gives the same rows on every server and in every release. The sum may never change.
func TestSeedsAreForEver(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.generate('a', 1000, 'random', 'uuid', seed => 7), pgdyno.generate('b', 1000, 'random', 'uuid', seed => 8),
		pgdyno.generate('c', 1000, 'nearly_sorted', 'int4[]', 10, 7)`)
	db.Expect("0", `SELECT count(*) FROM a JOIN b USING (id)`)
	db.Expect("3b3de54ec8a68a367ac00332a29bcdec", `SELECT md5((SELECT string_agg(a::text, '' ORDER BY ctid) FROM a) || (SELECT string_agg(c::text, '' ORDER BY ctid) FROM c))`)
}

func TestGenerateTakesNamesAsData(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`CREATE SCHEMA "My Schema"; SELECT pgdyno.generate('"My Schema"."a; DROP"', 5)`)
	db.Expect("5", `SELECT count(*) FROM "My Schema"."a; DROP"`)
	db.Refuses(`SELECT pgdyno.generate('"My Schema"."a; DROP"', 5)`, "exists already")
	db.Refuses(`SELECT pgdyno.generate('t AS SELECT 1; --', 5)`, "is not the name of a table")
	db.Refuses(`SELECT pgdyno.generate('t', 0)`, "rows is 0")
}
