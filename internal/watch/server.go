package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

// server asks the real server, and connects again whenever it must.
type server struct {
	open    func(context.Context) (*target.Session, error)
	session *target.Session
	// credited are the files of the indexes that a statement has been credited with.
	credited []uint32
}

func (s *server) hangUp() {
	if s.session != nil {
		s.session.Close()
		s.session = nil
	}
}

func (s *server) connect(ctx context.Context) (err error) {
	if s.session == nil {
		s.session, err = s.open(ctx)
	}
	return err
}

func ask[Row any](ctx context.Context, s *server, query string, arguments ...any) ([]Row, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	return askIn[Row](ctx, s.session, query, arguments...)
}

func askIn[Row any](ctx context.Context, session *target.Session, query string, arguments ...any) ([]Row, error) {
	rows, _ := session.Conn().Query(ctx, query, append([]any{pgx.QueryExecModeCacheStatement}, arguments...)...)
	return pgx.CollectRows(rows, pgx.RowToStructByName[Row])
}

func (s *server) checkIsPrimary(ctx context.Context) error {
	found, err := ask[struct{ IsStandby bool }](ctx, s, `SELECT pg_is_in_recovery() AS is_standby`)
	if err == nil && found[0].IsStandby {
		return hint.With(errors.New("that server is a standby, where no index is built"), "Give its primary as --source.")
	}
	return err
}

// reading is a session at one moment. The role sees only the PID and the Database of one that IsHidden.
type reading struct {
	PID                                  int32
	Database                             string
	At, ServerStart                      time.Time
	Start, TransactionStart, StateChange *time.Time
	// IsElsewhere says that it is in another database than the watch.
	IsElsewhere                              bool
	IsActive, IsHidden, WaitsForLock         bool
	HasProgress, IsBuild                     bool
	Command, Phase                           string
	TableOID, IndexOID                       uint32
	BlocksDone, BlocksTotal                  int64
	TuplesDone, TuplesTotal                  int64
	PartitionsDone, PartitionsTotal, Workers int64
	// IsLong marks a statement that has no progress yet, and may be one to follow.
	IsLong bool
}

type identity struct {
	pid   int32
	start int64
}

func (r reading) identity() identity {
	if r.Start == nil {
		return identity{pid: r.PID}
	}
	return identity{r.PID, r.Start.UnixMicro()}
}

func (r reading) isOfInterest() bool { return r.HasProgress || r.IsLong }

func (r reading) seconds() float64 {
	if r.Start == nil {
		return 0
	}
	return r.At.Sub(*r.Start).Seconds()
}

// The kinds of statement that may build or rewrite, after any comments and a BEGIN.
const heavyStatement = `(?i)^(?:\s|--[^\n]*\n|/\*[^*]*\*/|(?:begin|set)\M[^;]*;)*` +
	`(create\s+(?:unique\s+)?index|reindex\s*(?:\([^)]*\)\s*)?\w+|alter\s+table|vacuum[\s(]+full|cluster|repack|refresh)\M`

const readingsQuery = `
WITH activity AS MATERIALIZED (SELECT * FROM pg_stat_get_activity(NULL))
SELECT a.pid, concat(datname) AS database, datname IS DISTINCT FROM current_database() AS is_elsewhere,
       clock_timestamp() AS at, pg_postmaster_start_time() AS server_start, query_start AS start, xact_start AS transaction_start,
       state_change, is_active, state IS NULL AS is_hidden, 
       EXISTS (SELECT FROM activity own WHERE a.pid IN (own.pid, own.leader_pid) AND own.wait_event_type = 'Lock') AS waits_for_lock,
       has_progress, i.pid IS NOT NULL AS is_build,
       coalesce(i.command, c.command, '') AS command, coalesce(i.phase, c.phase, '') AS phase,
       coalesce(i.relid, c.relid, 0) AS table_oid, coalesce(i.index_relid, 0) AS index_oid,
       coalesce(i.blocks_done, c.heap_blks_scanned, 0) AS blocks_done, coalesce(i.blocks_total, c.heap_blks_total, 0) AS blocks_total,
       coalesce(i.tuples_done, 0) AS tuples_done, coalesce(i.tuples_total, 0) AS tuples_total,
       coalesce(i.partitions_done, 0) AS partitions_done, coalesce(i.partitions_total, 0) AS partitions_total,
       (SELECT count(*) FROM activity worker WHERE worker.leader_pid = a.pid) AS workers, is_long
FROM activity a
LEFT JOIN (SELECT pid, command, phase, relid, index_relid, blocks_done, blocks_total, tuples_done, tuples_total,
                  partitions_done, partitions_total FROM pg_stat_progress_create_index) i USING (pid)
LEFT JOIN (SELECT pid, command, phase, relid, heap_blks_scanned, heap_blks_total FROM pg_stat_progress_cluster) c USING (pid)
LEFT JOIN pg_database ON pg_database.oid = a.datid,
LATERAL (SELECT state IS NOT DISTINCT FROM 'active' AS is_active, coalesce(i.pid, c.pid) IS NOT NULL AS has_progress) own,
LATERAL (SELECT is_active AND backend_type = 'client backend' AND query_start < clock_timestamp() - interval '1 s'
                AND ($2 AND datname = current_database() OR query ~ $3) AS is_long) long
WHERE leader_pid IS NULL AND a.pid <> pg_backend_pid() AND (has_progress OR is_long OR a.pid = ANY ($1))
ORDER BY query_start, a.pid`

// readings are of the sessions that have progress, that are known, or that are at a long statement which is heavy or may
// be in the plan.
func (s *server) readings(ctx context.Context, known []int32, hasPlan bool) ([]reading, error) {
	return ask[reading](ctx, s, readingsQuery, append([]int32{}, known...), hasPlan, heavyStatement)
}

// The server keeps only the start of a long text. An index's name is enough for a statement that builds it.
const identifyQuery = `
SELECT coalesce(upper(regexp_replace(command, '\s*(\([^)]*\)|[\s(]+|unique)+', ' ', 'gi')), '') AS kind,
       coalesce((SELECT amname::text FROM pg_am WHERE amtype = 'i' AND query ~* ('\musing\s+"?' || amname || '\M') LIMIT 1), '') AS method,
       ARRAY(SELECT place::int - 1
             FROM unnest($3::text[], $4::text[]) WITH ORDINALITY wanted (text, index_name, place),
                  left(rtrim(lower(regexp_replace(text, '\s+', ' ', 'g')), '; '), 500) start, strpos(plain, start) found,
                  LATERAL (SELECT start <> '' AND found > 0 AND (length(start) = 500 OR substr(plain, found + length(start), 1) !~ '[\w$]') AS has_text) own
             WHERE has_text OR start = '' AND command ~* '^(create|reindex)' AND lower(index_name) IN (
                 SELECT btrim(word[1], '"') FROM regexp_matches(plain, '"[^"]+"|[\w$]+', 'g') word)
             ORDER BY start = '', place) AS places
FROM pg_stat_activity, lower(regexp_replace(query, '\s+', ' ', 'g')) plain, substring(query FROM $2) command WHERE pid = $1`

// match is a line of the plan that a statement may be.
type match struct {
	line         int
	isAsScripted bool
}

// identify tells what kind of statement a session is at, and which lines of the plan it may be, the likeliest first.
func (s *server) identify(ctx context.Context, now reading, plan []Line) (kind, method string, matches []match, err error) {
	var all []match
	var texts, indexes []string
	for number, line := range plan {
		// With no text, the index's name counts.
		for place, text := range append(slices.Clone(line.Texts), "") {
			all, texts, indexes = append(all, match{number, place == 0}), append(texts, text), append(indexes, line.Index)
		}
	}
	found, err := ask[struct {
		Kind, Method string
		Places       []int
	}](ctx, s, identifyQuery, now.PID, heavyStatement, texts, indexes)
	if len(found) == 0 {
		return "", "", nil, err
	}
	for _, place := range found[0].Places {
		if !now.IsElsewhere {
			matches = append(matches, all[place])
		}
	}
	return found[0].Kind, found[0].Method, matches, nil
}

// index is one of a table or of its partitions.
type index struct {
	OID, File                      uint32
	Name, Table, Method            string
	IsValid, IsBusy, IsOfPartition bool
}

// Not pg_partition_tree, which would wait for a lock. It takes a TOAST table for its owner. A row with no OID
// has the table's name alone.
const indexesQuery = `
WITH RECURSIVE top AS (SELECT oid, relispartition, reltoastrelid FROM pg_class WHERE $1::oid IN (oid, reltoastrelid) AND relkind <> 't'),
tree (member) AS (SELECT unnest(ARRAY[oid, reltoastrelid]) FROM top UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
SELECT coalesce(indexrelid, 0) AS oid, coalesce(relfilenode, 0) AS file, concat(indexrelid::regclass) AS name,
       top.oid::regclass::text AS table, top.relispartition AS is_of_partition, concat(amname) AS method, indisvalid IS TRUE AS is_valid,
       EXISTS (SELECT FROM pg_stat_progress_create_index WHERE index_relid = indexrelid AND datname = current_database()) AS is_busy
FROM top, tree LEFT JOIN (pg_index JOIN pg_class ON pg_class.oid = indexrelid AND relkind = 'i' JOIN pg_am ON pg_am.oid = relam) ON indrelid = member`

// indexes returns none if the table is in a database that is closed to the role.
func (s *server) indexes(ctx context.Context, builder reading, table uint32) ([]index, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	session := s.session
	if builder.IsElsewhere {
		var err error
		if session, err = session.AnotherIn(ctx, builder.Database); err != nil {
			return nil, ctx.Err()
		}
		defer session.Close()
	}
	return askIn[index](ctx, session, indexesQuery, table)
}

func (s *server) hasIndexes(ctx context.Context, tables, indexes []string) (bool, error) {
	found, err := ask[struct{ AreThere bool }](ctx, s, `
		SELECT every(EXISTS (SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
		                     WHERE relname = index_name AND indrelid::regclass::text = table_name AND indisvalid)) AS are_there
		FROM unnest($1::text[], $2::name[]) wanted (table_name, index_name)`, tables, indexes)
	return err == nil && found[0].AreThere, err
}

// replicaLag is that of the one furthest behind, and nil if there is none or the role may not see it.
func (s *server) replicaLag(ctx context.Context) (*float64, error) {
	found, err := ask[struct{ Seconds *float64 }](ctx, s, `
		SELECT max(CASE WHEN replay_lsn IS NOT NULL
		                THEN coalesce(extract(epoch FROM replay_lag), CASE WHEN replay_lsn >= sent_lsn THEN 0 END) END)::float8 AS seconds
		FROM pg_stat_replication`)
	if err != nil {
		return nil, err
	}
	return found[0].Seconds, nil
}
