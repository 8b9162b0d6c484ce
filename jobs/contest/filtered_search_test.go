package contest_test

import (
	"regexp"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

const (
	hnswOnDocs = `ddl => 'CREATE INDEX ON docs USING hnsw (v vector_l2_ops) WITH (m = 8)', ` + sweeptest.OneValue
	nearest    = `SELECT id FROM docs WHERE shop = 7 ORDER BY v <-> '[0,0,0,0]' LIMIT 10`
)

func shopWithVectors(t *testing.T, more string) shop {
	t.Helper()
	pgtest.Shared(t, 18).Database(t).Extension("vector")
	return newShop(t, 18, `CREATE EXTENSION vector; SELECT setseed(0.5);
		CREATE TABLE shops AS SELECT generate_series(0, 19) AS id;
		CREATE TABLE docs AS SELECT id, id % 20 AS shop, ARRAY[random(), random(), random(), random()]::vector(4) AS v
		FROM generate_series(1, 12000) id;`+more+`; ANALYZE`)
}

func TestAnIndexWithWhichASearchLosesRowsDoesNotServe(t *testing.T) {
	t.Parallel()
	s := shopWithVectors(t, "")
	s.ask(hnswOnDocs, nearest)
	pgtest.Contains(t, s.store.Text(advice), "no new index|", "of its 10 rows, so that does not serve")
}

func TestASearchGetsTheSettingsThatRestoreItsRows(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := shopWithVectors(t, "")
	// The filter is dear, so that an exact search is.
	s.ask(hnswOnDocs+`recall => 0.9, `, `SELECT id FROM docs WHERE shop = $2 AND md5(repeat(id::text, 40)) > '1' ORDER BY v <-> $1 LIMIT 10`)
	s.store.Expect("done|", outcome)
	s.store.Expect("t", `SELECT min(rows_returned) < 5 FROM pgdyno.queries WHERE NOT search_settings ? 'hnsw.iterative_scan'`)
	s.store.Expect("10|t|1", `SELECT rows_returned, recall >= 0.9, query_number FROM pgdyno.queries WHERE picked`)
	s.store.Expect("10|1|{}", `SELECT rows_returned, recall, search_settings FROM pgdyno.queries WHERE definition IS NULL`)
	s.store.Expect("t", `SELECT advised.search_settings = queries.search_settings FROM pgdyno.recommend('s') advised, pgdyno.queries WHERE picked`)

	script := s.store.Text(`SELECT pgdyno.script('s')`)
	settings := regexp.MustCompile(`SET LOCAL hnsw.*;`).FindString(script)
	pgtest.Contains(t, s.store.Text(advice), "With "+settings)
	s.source.Restore(script)
	const found = `SELECT count(*) = 10 FROM (` + nearest + `) found`
	s.source.Expect("f", found)
	s.source.Expect("t", settings+found)
}

func TestABtreeOnTheFilterMayWin(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := shopWithVectors(t, `UPDATE docs SET shop = id % 500`)
	s.ask(hnswOnDocs+`recall => 0.95, alternatives => '{btree (shop)}', `,
		`SELECT docs.id FROM docs JOIN shops ON shops.id = shop WHERE shop = 7 ORDER BY v <-> $1 LIMIT 10`)
	pgtest.Contains(t, s.store.Text(advice), "Use btree (shop)", "The search is exact")
	s.store.Expect("{}", `SELECT search_settings FROM pgdyno.recommend('s')`)
}

func TestAVectorIndexThatIsThereGetsItsSettingsToo(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := shopWithVectors(t, `CREATE INDEX old ON docs USING hnsw (v vector_l2_ops) WITH (m = 8)`)
	s.ask(`ddl => 'CREATE INDEX ON docs USING ivfflat (v vector_l2_ops) WITH (lists = 2)', sample => '50%', recall => 0.8, `+sweeptest.OneValue,
		`SELECT id FROM docs WHERE shop < 10 ORDER BY v <-> $1 LIMIT 10`)
	pgtest.Contains(t, s.store.Text(advice), "no new index|No new index is needed", "SET LOCAL hnsw.ef_search", "On a sample of")
	s.store.Expect("", `SELECT DISTINCT present_indexes FROM pgdyno.queries WHERE definition IS NOT NULL AND present_indexes <> '{}'`)
}

func TestWhatASearchMustBe(t *testing.T) {
	t.Parallel()
	s := shopWithVectors(t, `DELETE FROM docs WHERE id > 1000`)
	for query, problem := range map[string]string{
		nearest: "is no search for the neighbours of a parameter",
		`SELECT shop / 10 FROM docs ORDER BY v <-> $1 LIMIT 10`:         "returns rows that cannot be told apart",
		`SELECT id FROM docs WHERE shop < 0 ORDER BY v <-> $1 LIMIT 10`: "returns no row on the copy",
	} {
		s.ask(hnswOnDocs+`recall => 0.9, `, query)
		pgtest.Contains(t, s.store.Text(outcome), "failed|", problem)
	}

	s.store.Extension("vector")
	s.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	sweeptest.Sweep(t, s.store, `rows => 1000, key => 'vector(4)', definition => 'hnsw (id vector_l2_ops)', recall => 0.9,
		queries => '{SELECT id FROM your_table ORDER BY id <-> $1 LIMIT 5}', `+sweeptest.OneValue+sweeptest.OneSubject)
	s.store.Expect("5|t", `SELECT rows_returned, recall >= 0.9 FROM pgdyno.queries WHERE picked`)
	s.store.ExpectTidy()
}
