package sql_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// figures gives each definition three rounds. A row is (its label, its bytes, its seconds, its queries' milliseconds).
func figures(db *pgtest.DB, rows string) {
	db.Exec(`DELETE FROM _pgdyno.trial WHERE id IN (SELECT trial_id FROM _pgdyno.measurement);
		WITH given (label, bytes, seconds, ms) AS (VALUES ` + rows + `),
		tried AS (
			INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds, index_bytes, table_rows)
			SELECT id, round, 'ok', seconds, bytes, 100 FROM _pgdyno.candidate JOIN given USING (label), generate_series(1, 3) round
			RETURNING id, candidate_id)
		INSERT INTO _pgdyno.measurement (trial_id, query, search_value, used_index, timed_out, ms, buffers)
		SELECT tried.id, query, 0, bytes > 0, false, time, time
		FROM tried JOIN _pgdyno.candidate ON candidate.id = candidate_id JOIN given USING (label),
		     unnest(ms::float8[]) WITH ORDINALITY times (time, query)`)
}

func TestTheRulesOfAContest(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 100, ordering => '{random}', alternatives => '{hash (id), brin (id)}',
		queries => '{TABLE your_table, SELECT id FROM your_table}')`)
	const bare = `, ('no new index', 0, 0, '{90, 90}')`
	for rows, want := range map[string]string{
		// The smallest of those within the tolerance.
		`('btree (id)', 900, 1, '{10, 10}'), ('hash (id)', 800, 9, '{10.4, 10}'), ('brin (id)', 10, 1, '{11, 10}')`: "hash (id)|btree,hash,brin,none",
		// Of equal sizes the quicker build. The other is beaten.
		`('btree (id)', 900, 2, '{10, 10}'), ('hash (id)', 900, 1, '{10, 10}'), ('brin (id)', 10, 1, '{50, 50}')`: "hash (id)|hash,brin,none",
		// None serves both, so the sum decides.
		`('btree (id)', 900, 1, '{1, 30}'), ('hash (id)', 800, 1, '{50, 1}'), ('brin (id)', 10, 1, '{40, 40}')`: "btree (id)|btree,hash,brin,none",
		// "No new index" has no part in that.
		`('btree (id)', 900, 1, '{1, 89}'), ('hash (id)', 800, 1, '{90, 80}'), ('brin (id)', 10, 1, '{90, 90}')`: "btree (id)|btree,hash,none",
		// An index must gain more than the tolerance.
		`('btree (id)', 900, 1, '{87, 90}'), ('hash (id)', 800, 1, '{90, 200}'), ('brin (id)', 10, 1, '{90, 90}')`: "no new index|btree,none",
	} {
		figures(db, rows+bare)
		db.Expect(want+"|clear", `SELECT candidate, (SELECT string_agg(method, ',') FROM pgdyno.definitions('s') WHERE is_unbeaten), verdict
			FROM pgdyno.recommend('s')`)
	}

	// The best index had the machine to itself in only one round.
	figures(db, `('btree (id)', 900, 1, '{6, 6}'), ('hash (id)', 800, 1, '{11, 11}'), ('brin (id)', 10, 1, '{90, 90}')`+bare)
	db.Exec(`UPDATE _pgdyno.measurement SET ms = 12 FROM _pgdyno.trial WHERE id = trial_id AND ms = 6 AND round > 1`)
	db.Expect("btree (id)|clear", `SELECT candidate, verdict FROM pgdyno.recommend('s')`)

	// It never had, and reads a third of what the pick does.
	db.Exec(`UPDATE _pgdyno.measurement SET buffers = 4, ms = 2 * ms WHERE buffers = 6`)
	db.Expect("hash (id)|provisional|t", `SELECT candidate, verdict, reason LIKE '%so btree (id), which reads less%' FROM pgdyno.recommend('s')`)
}

func TestOptionsJoinAnyClause(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for clause, want := range map[string]string{
		`(a)`:                               `(a) WITH (m = '8')`,
		`(a, b) INCLUDE (c) TABLESPACE t`:   `(a, b) INCLUDE (c) WITH (m = '8') TABLESPACE t`,
		`(a)with(M=1,x='a,b')where(f(a,b))`: `(a) WITH (x='a,b', m = '8') where(f(a,b))`,
		`(f('with', "where")) WHERE a > timestamp with time zone '1'`: `(f('with', "where")) WITH (m = '8') WHERE a > timestamp with time zone '1'`,
	} {
		db.Expect(want, `SELECT _pgdyno.with_options($1, '{"(m,8)"}')`, clause)
	}
}

// The figures are pgvector 0.8's on samples of four sets and on all their rows.
func TestARecallIsCarriedFromSamplesToAllRows(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, set := range []struct {
		name, family string
		// The share of neighbours missed on a 32nd, a 16th and an eighth of the rows, and on all.
		samples, whole string
	}{
		{"images", "graph", "{0.011, 0.009, 0.020}", "0.05"},
		{"topics", "graph", "{0.029, 0.033, 0.048}", "0.1"},
		{"topics whose misses grow late", "graph", "{0.018, 0.020, 0.023}", "0.058"},
		{"noise", "graph", "{0.005, 0.010, 0.026}", "0.1"},
		{"words", "clusters", "{0.111, 0.096, 0.081}", "0.05"},
		{"topics", "clusters", "{0.226, 0.176, 0.147}", "0.1"},
	} {
		db.Expect("t|t", `
			WITH searches AS (
				SELECT search FROM unnest($1::text::float8[]) WITH ORDINALITY sizes (miss, size),
				     jsonb_populate_record(NULL::_pgdyno.lookup, jsonb_build_object(
				         'definition_id', 1, 'search_value', 10, 'indexed_rows', 9000, 'held_rows', 500, 'share', 2 ^ (size - 6.0),
				         'recall', 1 - miss, 'recall_error', sqrt(miss / 4000))) search)
			SELECT abs(1 - _pgdyno.carried_recall(search, 0, power, 1, 0) - $3) < 0.025,
			       1 - _pgdyno.carried_recall(search, 1, power * margin, 1, 0) >= $3
			FROM searches, _pgdyno.seen_miss_power(ARRAY(TABLE searches), _pgdyno.usual_miss_power($2))
			WHERE (search).share = 0.125 -- `+set.name, set.samples, set.family, set.whole)
	}
}

// The figures are pgvector 0.8's on an eighth of 33,000 Gaussian vectors. On all it found 0.932. The usual margin
// would promise over 0.95, and this one promises no more than was found.
func TestOneSizeOfSampleGetsAWiderMargin(t *testing.T) {
	t.Parallel()
	pgtest.Store(t).Expect("t", `
		SELECT _pgdyno.carried_recall(search, 1, power * margin, 1, 0) BETWEEN 0.932 - 0.01 AND 0.932
		FROM jsonb_populate_record(NULL::_pgdyno.lookup, '{"definition_id": 1, "search_value": 32, "indexed_rows": 3587,
		         "held_rows": 398, "share": 0.119, "recall": 0.9884, "recall_error": 0.0018}') search,
		     _pgdyno.seen_miss_power(ARRAY[search], _pgdyno.usual_miss_power('graph'))`)
}

// The figures are forecasts for 1,024 lists from an eighth of the topics and the products, and what all rows gave.
// That was measured by 500 queries, to about 0.005.
func TestTheMarginOfClustersCoversHowFarTheirForecastsWereOff(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for forecast, onAll := range map[string]string{"0.923": "0.904", "0.963": "0.941", "0.937": "0.896", "0.973": "0.954", "0.991": "0.980"} {
		db.Expect("t", `
			SELECT _pgdyno.carried_recall(search, 1, margin, 1, 0) < $2::text::float8 + 0.005
			FROM _pgdyno.usual_miss_power('clusters'), jsonb_populate_record(NULL::_pgdyno.lookup, jsonb_build_object(
			         'indexed_rows', 11250, 'held_rows', 1250, 'share', 0.125,
			         'recall', $1::text::float8, 'recall_error', sqrt((1 - $1::text::float8) / 4000))) search`, forecast, onAll)
	}
}

// The figures are pgvector 0.8's on an eighth of the products and on all.
func TestTheSparseMarginIsAsWideAsWasMeasured(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, sampled := range []string{
		`{"clause": "WITH (m='8', ef_construction='64')", "recall": 0.968, "recall_error": 0.005, "on_all": 0.862}`,
		`{"clause": "WITH (ef_construction='64', m='8')", "recall": 0.968, "recall_error": 0.005, "on_all": 0.862}`,
		`{"clause": "WITH (m='16', ef_construction='128')", "recall": 0.991, "recall_error": 0.002, "on_all": 0.973}`,
		`{"clause": "WITH (ef_construction='128')", "recall": 0.991, "recall_error": 0.002, "on_all": 0.973}`,
	} {
		db.Expect("t", `
			SELECT abs(low - (given->>'on_all')::float8) < 0.015
			FROM CAST($1::text AS jsonb) given, _pgdyno.usual_miss_power('graph'),
			     jsonb_populate_record(NULL::_pgdyno.lookup, given || '{"indexed_rows": 11639, "held_rows": 500, "share": 0.125}') search,
			     jsonb_populate_record(NULL::_pgdyno.definition, given) built,
			     _pgdyno.carried_recall(search, 1, usual * margin * _pgdyno.sparse_margin(built), 1, 0) low`, sampled)
	}
}

// The figures are pgvector 0.8's on an eighth of the topics and on all. Its longest searches missed 0.0006 on both.
func TestMissesFromRoundingDoNotGrowLikeThoseOfAGraph(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for sampled, want := range map[string]string{
		`{"recall": 0.9948, "recall_error": 0.0012, "on_all": 0.985}`:  "t|f",
		`{"recall": 0.9986, "recall_error": 0.0005, "on_all": 0.9926}`: "t|t",
		`{"recall": 0.9992, "recall_error": 0.0004, "on_all": 0.997}`:  "t|t",
	} {
		db.Expect(want, `
			SELECT low < (given->>'on_all')::float8, low >= 0.99
			FROM CAST($1::text AS jsonb) given, _pgdyno.usual_miss_power('graph'),
			     jsonb_populate_record(NULL::_pgdyno.lookup, given || '{"indexed_rows": 15000, "held_rows": 500, "share": 0.125}') search,
			     _pgdyno.carried_recall(search, 1, usual * margin, 1, 0.0006) low`, sampled)
	}
}

func TestOnlyAGraphOnHalfvecHasMissesFromRounding(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	db.Exec(`SELECT pgdyno.sweep(rows => 1000, key => 'vector(8)', definition => 'hnsw (id vector_l2_ops) WITH (m = 8)',
		vary => '{"work_mem": "4MB"}', recall => 0.9, ordering => '{random}',
		alternatives => '{hnsw ((id::halfvec(8)) halfvec_l2_ops), ivfflat ((id::halfvec(8)) halfvec_l2_ops)}')`)
	for bestRecall, want := range map[string]string{"1": "0.0000,0.0000,0.0000", "0.9994": "0.0000,0.0006,0.0000", "0.9": "0.0000,0.0020,0.0000"} {
		db.Expect(want, `
			WITH searches AS (
				SELECT search FROM _pgdyno.definition, unnest(ARRAY[0.8, $1::text::float8]) recall,
				     jsonb_populate_record(NULL::_pgdyno.lookup,
				         jsonb_build_object('definition_id', id, 'query', 0, 'share', 0.125, 'recall', recall)) search)
			SELECT string_agg(round(_pgdyno.rounding_miss(ARRAY(TABLE searches), definition, 0.125)::numeric, 4)::text, ',' ORDER BY id)
			FROM _pgdyno.definition`, bestRecall)
	}
}

// The figures are pgvector 0.8's on Gaussian noise.
func TestASampleWithFewVectorsPromisesNoMoreThanAllRowsKeep(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, sampled := range []string{
		`{"method": "hnsw", "indexed_rows": 160, "held_rows": 18, "share": 0.075, "recall": 0.982, "recall_error": 0.01, "on_all": 0.765}`,
		`{"method": "hnsw", "indexed_rows": 175, "held_rows": 19, "share": 0.048, "recall": 1, "recall_error": 0, "on_all": 0.941}`,
		`{"method": "hnsw", "indexed_rows": 1637, "held_rows": 182, "share": 0.076, "recall": 1, "recall_error": 0, "on_all": 0.98}`,
		`{"method": "ivfflat", "clause": "WITH (lists='512')", "indexed_rows": 1620, "held_rows": 180, "share": 0.075,
		  "recall": 0.993, "recall_error": 0.002, "on_all": 0.97}`,
	} {
		db.Expect("t", `
			SELECT _pgdyno.carried_recall(search, 1, usual * margin, _pgdyno.optimism(built, indexed_rows), 0)
			       < (given->>'on_all')::float8 + 0.005
			FROM CAST($1::text AS jsonb) given, jsonb_populate_record(NULL::_pgdyno.lookup, given) search,
			     jsonb_populate_record(NULL::_pgdyno.definition, given) built,
			     _pgdyno.usual_miss_power(_pgdyno.family_of(built))`, sampled)
	}
}

func TestOnlyOnASampleMayTheLowRecallBeAHundredthShort(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for search, want := range map[string]string{
		`{"asked": 0.95, "share": 0.125, "expected_recall": 0.956, "low_recall": 0.941}`: "t",
		`{"asked": 0.95, "share": 0.125, "expected_recall": 0.956, "low_recall": 0.939}`: "f",
		`{"asked": 0.99, "share": 0.125, "expected_recall": 0.991, "low_recall": 0.981}`: "t",
		`{"asked": 0.99, "share": 0.125, "expected_recall": 0.991, "low_recall": 0.979}`: "f",
		`{"asked": 0.99, "share": 0.125, "expected_recall": 0.989, "low_recall": 0.986}`: "f",
		`{"asked": 0.99, "share": 1, "expected_recall": 0.991, "low_recall": 0.989}`:     "f",
	} {
		db.Expect(want, `SELECT _pgdyno.reaches(jsonb_populate_record(NULL::_pgdyno.lookup, given), (given->>'asked')::float8)
			FROM CAST($1::text AS jsonb) given`, search)
	}
}

func TestTheNumbersOfListsToTry(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for rows, want := range map[string]string{
		"100": "8,16,32", "12e4": "256,512,1024", "1e6": "1024,2048,4096", "2e7": "2048,4096,8192", "1e12": "8192,16384,32768",
	} {
		db.Expect(want, `SELECT string_agg(options[1].value, ',') FROM _pgdyno.options_to_try(_pgdyno.traits('ivfflat'), $1)`, rows)
	}
}
