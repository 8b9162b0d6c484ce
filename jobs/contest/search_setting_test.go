package contest_test

import (
	"regexp"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestASessionNeverGetsLessThanTheDefaultSearchSetting(t *testing.T) {
	t.Parallel()
	db := storeWithVectors(t, 600)
	const found = `SELECT count(*) FROM (SELECT FROM docs ORDER BY embedding <-> '[1,2,3,0,1,2,3,0,1,2,3,0]' LIMIT 25) nearest`
	const measured = `SELECT search_settings FROM pgdyno.definitions('s') WHERE picked`
	const advised = `SELECT search_settings FROM pgdyno.recommend('s')`

	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX i ON docs USING hnsw (embedding vector_l2_ops)', recall => 0.5, `+sweeptest.OneValue)
	db.Expect(`{"hnsw.ef_search": "10"}`, measured)
	db.Expect(`{"hnsw.ef_search": "40"}`, advised)
	pgtest.Contains(t, db.Text(advice), "Use 10 only by SET LOCAL, for a query with LIMIT 10")
	script := db.Text(`SELECT pgdyno.script('s')`)
	pgtest.Contains(t, script, "A query with LIMIT 10 and no filter")
	paste(db, db)
	db.Expect("40|40", `SELECT setting, boot_val FROM pg_settings WHERE name = 'hnsw.ef_search'`)
	db.Exec(`SET enable_seqscan = off; BEGIN; ` + regexp.MustCompile(`SET LOCAL hnsw.*;`).FindString(script))
	db.Expect("10", `SHOW hnsw.ef_search`)
	db.Exec(`COMMIT`)
	db.Expect("25", found)

	// No value of probes is below its default.
	db.Exec(`RESET ALL; DROP INDEX i; SELECT pgdyno.drop_sweep('s')`)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON docs USING ivfflat (embedding vector_l2_ops) WITH (lists = 4)', recall => 0.1, `+sweeptest.OneValue)
	db.Expect(`{"ivfflat.probes": "1"}`, measured)
	db.Expect(`{"ivfflat.probes": "1"}`, advised)
	pgtest.Contains(t, db.Text(`SELECT pgdyno.script('s')`), "with LIMIT 10 and no filter", "needs at least this")
	paste(db, db)
	db.Expect("1|1", `SELECT setting, boot_val FROM pg_settings WHERE name = 'ivfflat.probes'`)
}
