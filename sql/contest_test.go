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

	figures(db, `('btree (id)', 900, 1, '{1, 1}')`)
	db.Expect("||t", `SELECT candidate, verdict, reason LIKE '%not been timed with no new index%' FROM pgdyno.recommend('s')`)

	// The best index had the machine to itself in only one round.
	figures(db, `('btree (id)', 900, 1, '{6, 6}'), ('hash (id)', 800, 1, '{11, 11}'), ('brin (id)', 10, 1, '{90, 90}')`+bare)
	db.Exec(`UPDATE _pgdyno.measurement SET ms = 12 FROM _pgdyno.trial WHERE id = trial_id AND ms = 6 AND round > 1`)
	db.Expect("btree (id)|clear", `SELECT candidate, verdict FROM pgdyno.recommend('s')`)

	// It never had, and reads a third of what the pick does.
	db.Exec(`UPDATE _pgdyno.measurement SET buffers = 4, ms = 2 * ms WHERE buffers = 6`)
	db.Expect("hash (id)|provisional|t", `SELECT candidate, verdict, reason LIKE '%so btree (id), which reads less%' FROM pgdyno.recommend('s')`)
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
