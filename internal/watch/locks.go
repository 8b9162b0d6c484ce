package watch

import (
	"context"
	"slices"
	"time"
)

// Transaction is one that a statement waits for, or would. A prepared one has no PID. The role may not be allowed to see
// its State and its age.
type Transaction struct {
	PID         int32    `json:"pid"`
	Role        string   `json:"role"`
	State       string   `json:"state"`
	OpenSeconds *float64 `json:"open_seconds"`
}

// wait is a session's wait for a lock.
type wait struct {
	PID      int32
	Since    *time.Time
	Seconds  float64
	Blockers []Transaction
}

// A worker's wait counts as its leader's, as a worker's lock does.
const queueQuery = `
WITH activity AS MATERIALIZED (SELECT pid, leader_pid, usename, state, xact_start FROM pg_stat_activity)
SELECT waiter AS pid, since, coalesce(extract(epoch FROM clock_timestamp() - since), 0)::float8 AS seconds,
       (SELECT coalesce(json_agg(json_build_object('pid', blocker, 'role', concat(usename), 'state', concat(state),
                   'open_seconds', extract(epoch FROM clock_timestamp() - xact_start)) ORDER BY xact_start, blocker), '[]')
        FROM (SELECT DISTINCT unnest(pg_blocking_pids(waiter))) blockers (blocker) LEFT JOIN activity ON pid = blocker) AS blockers
FROM (SELECT coalesce(leader_pid, pid) AS waiter, min(waitstart) AS since
      FROM pg_locks JOIN activity USING (pid) WHERE NOT granted GROUP BY 1) waits`

func (s *server) queue(ctx context.Context) ([]wait, error) { return ask[wait](ctx, s, queueQuery) }

// behind counts the sessions that wait for one, or for another that does.
func behind(queue []wait, pid int32) int {
	held := []int32{pid}
	for next := 0; next < len(held); next++ {
		for _, w := range queue {
			if slices.ContainsFunc(w.Blockers, func(b Transaction) bool { return b.PID == held[next] }) && !slices.Contains(held, w.PID) {
				held = append(held, w.PID)
			}
		}
	}
	return len(held) - 1
}

// A concurrent build waits for the transactions that may write to its table, and for those in its database that have a
// snapshot, other than VACUUM's. With no table named, any counts.
const oldTransactionsQuery = `
WITH writers AS (
    SELECT pid FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND granted AND relation >= 16384
      AND mode NOT IN ('AccessShareLock', 'RowShareLock')
      AND (cardinality($1::text[]) = 0 OR relation::regclass::text = ANY ($1) OR pg_partition_root(relation)::text = ANY ($1)))
SELECT pid, concat(usename) AS role, concat(state) AS state, extract(epoch FROM now() - xact_start)::float8 AS open_seconds
FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND leader_pid IS NULL AND usesysid IS NOT NULL
  AND (backend_xmin IS NOT NULL OR pid IN (TABLE writers)) AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
  AND xact_start < now() - interval '1 s' IS NOT FALSE
UNION ALL
SELECT 0, owner::text, 'prepared', extract(epoch FROM now() - prepared)::float8 FROM pg_prepared_xacts
WHERE database = current_database() AND EXISTS (SELECT FROM writers WHERE pid IS NULL)
ORDER BY open_seconds DESC, pid`

func (s *server) oldTransactions(ctx context.Context, tables []string) ([]Transaction, error) {
	return ask[Transaction](ctx, s, oldTransactionsQuery, append([]string{}, tables...))
}
