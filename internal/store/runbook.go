package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// RunbookLine is a row of pgdyno.runbook().
type RunbookLine struct {
	Subject, Text string
	// ShortForm is empty for a line that a single run by hand does without.
	ShortForm string
	// IsRepeated marks a SET that an earlier subject's runbook has too.
	IsRepeated bool
}

// Statement is a row of pgdyno.statements().
type Statement struct {
	// Place is empty for a BEGIN or a COMMIT that the migration's tool adds.
	Place, Text, State, Note, Blocks string
	// Work and Locks are what a twin saw.
	Work                []string
	Locks               string
	MayScan, IsForecast bool
	Seconds             *float64
	// Bytes are those that it writes to tables and indexes.
	Bytes, LockedRows   *int64
	BytesAreUpperBounds bool
	// These are of the file as it is written, where the script has a form that blocks less.
	WrittenBlocks  string
	WrittenSeconds *float64
}

// IsLight reports whether it has no time because it needs none: its work does not grow with a table.
func (s Statement) IsLight() bool {
	return s.State == "not_rehearsed" || s.State == "rehearsed" && s.Seconds == nil && s.WrittenSeconds == nil
}

const statementsQuery = `
	SELECT CASE WHEN line IS NULL THEN '' ELSE place END AS place, statement AS text, state, concat(note) AS note, blocks,
	       work, concat(locks) AS locks, may_scan, is_forecast IS TRUE AS is_forecast, seconds,
	       index_bytes + coalesce(table_bytes, 0) AS bytes, locked_rows, written_blocks, written_seconds,
	       bytes_are_upper_bounds
	FROM pgdyno.statements($1)`

// TableRead is a row of pgdyno.reads().
type TableRead struct {
	TableName, Purpose string
	Rows               int64
	IsWhole            bool
	Columns            []string
}

const readsQuery = `SELECT table_name, purpose, rows, is_whole, columns FROM pgdyno.reads($1)`

// Total is a row of pgdyno.totals().
type Total struct {
	Subject *string
	// IsUnknown says that some of the work was not timed. No time counts then, and Blocks may be empty.
	IsUnknown                                  bool
	Blocks, BlocksBriefly                      string
	Seconds, LowSeconds, HighSeconds           float64
	IndexBytes, TempBytes, WALBytes, PeakBytes *int64
	TableBytes                                 *int64
	HasConcurrentForm, KeepsSettings           bool
	BytesAreUpperBounds                        bool
}

const totalsQuery = `
	SELECT subject, seconds IS NULL AS is_unknown, concat(blocks) AS blocks, blocks_briefly,
	       coalesce(seconds, 0) AS seconds, coalesce(low_seconds, 0) AS low_seconds, coalesce(high_seconds, 0) AS high_seconds,
	       index_bytes, temp_bytes, wal_bytes, peak_bytes, has_concurrent_form, keeps_settings, table_bytes,
	       bytes_are_upper_bounds
	FROM pgdyno.totals($1)`

func (r *reader) addRunbook(ctx context.Context, sweep *Sweep) {
	sweep.Runbook = all[RunbookLine](ctx, r,
		`SELECT concat(subject) AS subject, statement AS text, concat(short_form) AS short_form, is_repeated FROM pgdyno.runbook($1)`, sweep.Name)
	totals := all[Total](ctx, r, totalsQuery, sweep.Name)
	if len(sweep.Statements) > 0 {
		sweep.Blocked = all[BlockedTable](ctx, r, blockedTablesQuery, sweep.Name, nil, nil)
	}
	if len(totals) > 0 {
		sweep.Total = &totals[len(totals)-1]
	}
	for i := range sweep.Subjects {
		subject := &sweep.Subjects[i]
		subject.Runbook = filter(sweep.Runbook, func(s RunbookLine) bool { return s.Subject == subject.Name })
		if own := filter(totals, func(t Total) bool { return t.Subject != nil && *t.Subject == subject.Name }); own != nil {
			subject.Total = &own[0]
		}
	}
}

// Script returns a sweep's runbook for psql.
func Script(ctx context.Context, conn *pgx.Conn, name string) (script string, err error) {
	err = conn.QueryRow(ctx, `SELECT pgdyno.script($1)`, name).Scan(&script)
	return script, err
}
