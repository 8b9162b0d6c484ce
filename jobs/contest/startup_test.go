package contest_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

// Such a build maps all of its memory before the first row. On any machine, the samples must grow until that is the
// smaller part, or until they are near the full size.
func TestAutoOutgrowsTheStartOfAParallelGraph(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := storeWithVectors(t, 40000)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON docs USING hnsw (embedding vector_l2_ops)', sample => 'auto', rounds => 1,
		vary => '{"maintenance_work_mem": "1GB", "max_parallel_maintenance_workers": 2}', `)
	db.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	db.Expect("outgrown", `
		WITH sizes AS (SELECT share, min(seconds) AS seconds FROM pgdyno.trials WHERE outcome = 'ok' AND NOT warmup GROUP BY share)
		SELECT CASE WHEN count(*) < 3 THEN 'not sampled'
		            WHEN max(share) >= 0.25 OR (array_agg(seconds ORDER BY share DESC))[1] >= 1.5 * (array_agg(seconds ORDER BY share))[1]
		            THEN 'outgrown' ELSE string_agg(sizes::text, ' ' ORDER BY share) END
		FROM sizes`)
}
