package contest_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

// The points of docs lie on a coarse grid, so that many distances are equal. A third of its rows repeat another's
// point, and some have none or that of zeros.
func storeWithVectors(t *testing.T, rows int) *pgtest.DB {
	t.Helper()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	db.Exec(fmt.Sprintf(`CREATE TABLE docs AS
		SELECT id, CASE WHEN id %% 50 > 0 THEN ARRAY(
			SELECT (hashint4(12 * (id %% (2 * %[1]d / 3)) + d) & 3) * (id %% 51 > 0)::int FROM generate_series(1, 12) d) END::vector(12) AS embedding
		FROM generate_series(1, %[1]d) id; ANALYZE docs`, rows))
	return db
}

func squaredDistance(a, b string) (sum int) {
	for i := range a {
		sum += (int(a[i]) - int(b[i])) * (int(a[i]) - int(b[i])) // each coordinate is one digit
	}
	return sum
}

func TestRecallAgreesWithACalculationOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, index := range []struct {
		definition, setting, value string
		rows, held                 int
	}{
		{"hnsw (embedding vector_l2_ops) WITH (m = 3, ef_construction = 8)", "hnsw.ef_search", "12", 1500, 147},
		// With more than are timed, some are not searched for at every value.
		{"ivfflat (embedding vector_l2_ops) WITH (lists = 20)", "ivfflat.probes", "4", 4000, 392},
	} {
		db := storeWithVectors(t, index.rows)
		sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON docs USING `+index.definition+`', recall => 0.5, keep => true, `+sweeptest.OneValue)
		table := sweeptest.ScratchTable(db)
		indexed := db.Column(`SELECT embedding FROM ` + table + ` WHERE embedding IS NOT NULL`)
		held := db.Column(`SELECT embedding FROM ` + table + `_held`)
		db.Expect(strconv.Itoa(index.rows), `SELECT count(DISTINCT id) FROM (SELECT id FROM `+table+` UNION ALL SELECT id FROM `+table+`_held) both_tables`)
		if len(held) != index.held || len(indexed) != 9*index.held {
			t.Fatalf("%d rows are held out, and %d indexed", len(held), len(indexed))
		}

		db.Exec(`SET enable_seqscan = off; SET ` + index.setting + ` = ` + index.value)
		var hits, ties int
		for _, query := range held {
			var distances []int
			for _, other := range indexed {
				distances = append(distances, squaredDistance(query, other))
			}
			slices.Sort(distances)
			if distances[9] == distances[10] {
				ties++
			}
			for _, found := range db.Column(`SELECT embedding FROM `+table+` ORDER BY embedding <-> $1 LIMIT 10`, query) {
				if squaredDistance(query, found) <= distances[9] {
					hits++
				}
			}
		}
		want := float64(hits) / float64(10*len(held))
		got, err := strconv.ParseFloat(db.Text(`SELECT recall FROM pgdyno.queries WHERE search_settings->>$1 = $2`, index.setting, index.value), 64)
		pgtest.Must(t, err)
		if math.Abs(got-want) > 1e-9 || want > 0.98 || ties < 50 {
			t.Errorf("%s: the recall is %v, and should be %v, with %d ties", index.definition, got, want, ties)
		}
		db.Exec(`SELECT pgdyno.drop_sweep('s')`)
		sweeptest.Work(t, db)
		db.ExpectTidy()
	}
}

func TestOptionsAreChosenForARecallAndTheRunbookHasTheSetting(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source, db := storeWithVectors(t, 2400), pgtest.Shared(t, 18).Store(t)
	db.Exec(`SELECT pgdyno.add_target('shop', $1)`, source.Conninfo())
	sweeptest.Sweep(t, db, `source => 'shop', ddl => 'CREATE INDEX ON docs USING hnsw (embedding vector_cosine_ops)',
		alternatives => ARRAY['ivfflat ((embedding::halfvec(12)) halfvec_cosine_ops) WITH (lists = 10)'],
		recall => 0.9, sample => '55%', confirm => true, `)
	db.Expect("done", `SELECT state FROM pgdyno.sweeps`)
	db.Expect("6|2", `SELECT count(recall), count(*) FILTER (WHERE NOT is_forecast) FROM pgdyno.definitions('s')`)
	db.Expect("1|t", `SELECT count(*), bool_and(used_index AND share = 1 AND recall >= 0.9) FROM pgdyno.queries WHERE picked`)
	db.Expect("t", `SELECT bool_and(low_recall < expected_recall) FROM pgdyno.queries WHERE share < 1`)
	db.ExpectTidy()

	paste(db, source)
	name, value, _ := strings.Cut(db.Text(`SELECT key, value FROM pgdyno.recommend('s'), jsonb_each_text(search_settings)`), "|")
	source.Expect(value, `SELECT current_setting($1)`, name)
	source.Expect(db.Text(`SELECT definition FROM pgdyno.recommend('s')`),
		`SELECT replace(replace(substring(indexdef FROM 'USING.*'), ' vector_', ' public.vector_'), 'halfvec', 'public.halfvec')
		 FROM pg_indexes WHERE tablename = 'docs'`)
}

func TestARecallThatNoDefinitionReaches(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	sweeptest.Sweep(t, db, `rows => 1000, key => 'vector(64)', definition => 'hnsw (id vector_l2_ops)', recall => 1,
		vary => '{"m": [2, 3], "ef_construction": [4, 6], "maintenance_work_mem": "4MB"}', `+sweeptest.OneSubject)
	db.Expect("m=2, ef_construction=4; m=2, ef_construction=6; m=3, ef_construction=6", definitions)
	pgtest.Contains(t, db.Text(sweeptest.Warning, "impossible_options"), "m=3, ef_construction=4 is left out")
	pgtest.Contains(t, db.Text(advice), "|No definition reaches a recall of 1.", "give them in vary")
	db.Expect("0", `SELECT count(*) FROM pgdyno.runbook('s')`)

	const hnsw = `SELECT pgdyno.sweep(key => 'vector(3)', definition => 'hnsw (id vector_l2_ops)', `
	db.Refuses(hnsw+`vary => '{"hnsw.ef_search": [10, 20]}')`, "--recall")
	db.Refuses(hnsw+`recall => 0.9, alternatives => '{hnsw (id vector_ip_ops)}')`, "differs from the first definition")
}

// With two rows to a list a search is nearly exact and a page nearly empty, unlike on all rows. Most rows have no vector yet.
func TestNeitherThinListsNorASlowMomentMisleadASample(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	db.Exec(`CREATE TABLE docs AS
		SELECT CASE WHEN id % 6 = 0 THEN ARRAY(SELECT hashint4(16 * id + d) & 255 FROM generate_series(1, 16) d) END::vector(16) AS embedding
		FROM generate_series(1, 72000) id; ANALYZE docs`)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON docs USING ivfflat (embedding vector_l2_ops)', recall => 0.9,
		vary => '{"lists": [60, 600]}', sample => '11%', confirm => true, `)
	db.Expect("2|t", `SELECT count(*), bool_and(whole.recall >= 0.89)
		FROM _pgdyno.subject, _pgdyno.judged_indexes(subject.id, true) sampled,
		     LATERAL (SELECT max(recall) AS recall FROM _pgdyno.lookups(subject.id, false)
		              WHERE definition_id = (sampled.definition).id AND search_value <= (sampled.search).search_value) whole`)

	db.Expect("t|t", `SELECT bool_and((sampled.advice).index_bytes::float8 / (whole.advice).index_bytes BETWEEN 0.8 AND 1.25),
		       bool_and((whole.definition).indexed_share BETWEEN 0.1 AND 0.25)
		FROM _pgdyno.subject, _pgdyno.judged_indexes(subject.id, true) sampled, _pgdyno.judged_indexes(subject.id, false) whole
		WHERE (sampled.definition).id = (whole.definition).id`)

	db.Expect("t", `SELECT bool_and(said LIKE '% with a margin. On a sample of %' AND said NOT LIKE '%at least%')
		FROM _pgdyno.subject, _pgdyno.judged_indexes(subject.id, true) sampled, _pgdyno.describe_search(sampled, false) said`)

	const ratio = `SELECT round((max(costs[1]) / min(costs[1]))::numeric, 6) FROM _pgdyno.subject, _pgdyno.judged_indexes(subject.id, true)`
	before := db.Text(ratio)
	db.Exec(`UPDATE _pgdyno.measurement SET ms = 3 * ms WHERE trial_id IN (SELECT id FROM _pgdyno.trial WHERE candidate_id IN (
		SELECT id FROM _pgdyno.candidate WHERE label LIKE '%lists=600'))`)
	db.Expect(before, ratio)
}

// With m = 8, pgvector 0.8 found 0.968 on an eighth of the benchmark's products, and 0.862 on all.
func TestASparseGraphPromisesLessThanADenseOne(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	sweeptest.Sweep(t, db, `rows => 16000, key => 'vector(2)', definition => 'hnsw (id vector_l2_ops) WITH (ef_construction = 32)',
		vary => '{"m": [8, 16]}', recall => 0.9, sample => '1/8', `+sweeptest.OneSubject)
	db.Exec(`UPDATE _pgdyno.measurement SET recall = 0.968, recall_error = 0.005, indexed_rows = 11639`)
	db.Expect("f\nt", `SELECT max(low_recall) >= 0.9 FROM pgdyno.queries GROUP BY candidate ORDER BY candidate LIKE '%m=16%'`)
}

func TestASampleHoldsOutMoreVectorsThanTheWholeTable(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	sweeptest.Sweep(t, db, `rows => 24000, key => 'vector(2)', definition => 'ivfflat (id vector_l2_ops)',
		vary => '{"lists": 50}', recall => 0.9, sample => '1/4', confirm => true, `+sweeptest.OneSubject)
	db.Expect("600\n500", `SELECT held_rows FROM _pgdyno.subject, _pgdyno.measured_lookups(subject.id)
		WHERE share > 0.2 GROUP BY share, held_rows ORDER BY share`)
}

func TestASampleMustBeLargeEnoughForTheRecall(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	for arguments, want := range map[string]string{
		`definition => 'hnsw (id vector_l2_ops)', recall => 0.9, sample => 'auto'`:                                                    "0.031|0",
		`definition => 'hnsw (id vector_l2_ops)', recall => 0.99, sample => 'auto'`:                                                   "0.157|0",
		`definition => 'hnsw (id vector_l2_ops)', vary => '{"m": 8}', recall => 0.99, sample => 'auto'`:                               "0.226|0",
		`definition => 'hnsw (id vector_l2_ops)', recall => 1, sample => 'auto'`:                                                      "|0",
		`definition => 'hnsw (id vector_l2_ops)', recall => 0.99, sample => '1%'`:                                                     "0.010|1",
		`definition => 'ivfflat (id vector_l2_ops) WITH (lists = 30000)', vary => '{"lists": 4000}', recall => 0.9, sample => 'auto'`: "0.044|0",
	} {
		db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 1000000, key => 'vector(8)', ordering => '{random}', ` + arguments + `)`)
		db.Expect(want, `SELECT round(max(share)::numeric, 3), (SELECT count(*) FROM pgdyno.warnings WHERE code = 'small_sample')
			FROM _pgdyno.dataset WHERE share < 1`)
		db.Exec(`SELECT pgdyno.drop_sweep('s')`)
		sweeptest.Work(t, db)
	}
}
