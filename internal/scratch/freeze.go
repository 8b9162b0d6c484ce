package scratch

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// AwaitOldSnapshots gives older transactions and snapshots five seconds to end.
func AwaitOldSnapshots(ctx context.Context, conn *pgx.Conn) error {
	var next string
	if err := conn.QueryRow(ctx, `SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text`).Scan(&next); err != nil {
		return err
	}
	for range 100 {
		var anyOlder bool
		err := conn.QueryRow(ctx, `
			SELECT EXISTS (
			    SELECT FROM pg_stat_activity
			    WHERE pid <> pg_backend_pid()
			      AND (age(backend_xid) > age($1::xid)
			           OR datname = current_database() AND age(backend_xmin) > age($1::xid)))`, next).Scan(&anyOlder)
		if err != nil || !anyOlder {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

// Measures describe a frozen table.
type Measures struct {
	Rows          int64 `json:"rows"`
	HeapBytes     int64 `json:"heap_bytes"`
	ToastBytes    int64 `json:"toast_bytes"`
	Pages         int64 `json:"pages"`
	UnfrozenPages int64 `json:"unfrozen_pages"`
	// ReorderedColumn is one whose order differs from what the source's statistics say.
	ReorderedColumn *string `json:"reordered_column"`
}

const measureQuery = `
SELECT sum(pg_relation_size(class.oid, 'main'))::bigint,
       sum(CASE reltoastrelid WHEN 0 THEN 0 ELSE pg_total_relation_size(reltoastrelid) END)::bigint,
       sum(relpages), sum(relpages - relallvisible), min(reordered.column_name)
FROM unnest($1::text[], $2::text[]) leaf (name, source)
CROSS JOIN parse_ident(nullif(leaf.source, '')) source_name
JOIN pg_class class ON class.oid = to_regclass(leaf.name)
LEFT JOIN LATERAL (
    SELECT copy.attname::text AS column_name
    FROM pg_stats copy, pg_stats original
    WHERE copy.schemaname = $3 AND copy.tablename = class.relname
      AND original.schemaname = source_name[1] AND original.tablename = source_name[2]
      AND original.attname = copy.attname AND NOT original.inherited
      AND abs(copy.correlation - original.correlation) > 0.1
    ORDER BY abs(copy.correlation - original.correlation) DESC LIMIT 1) reordered ON true`

// Compact rewrites a loaded table without its empty pages, unless it is frozen already. It marks the table after each
// leaf, so that one which is cut off need not be loaded again.
func (t Table) Compact(ctx context.Context, conn *pgx.Conn, mark Mark) error {
	if mark.Frozen {
		return nil
	}
	for _, leaf := range t.Leaves {
		for _, statement := range []string{"VACUUM FULL " + t.Member(leaf.Position), t.Marking(mark, "")} {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}

// Freeze vacuums and analyses a loaded table, so that no trial pays for being the first to read it.
func (t Table) Freeze(ctx context.Context, conn *pgx.Conn, mark Mark) (Measures, error) {
	measures := Measures{Rows: mark.Rows}
	// VACUUM freezes only the rows that all transactions see.
	if err := AwaitOldSnapshots(ctx, conn); err != nil {
		return measures, err
	}
	mark.Frozen = true
	// Twice: after anyone's asynchronous commit, one pass freezes rows but cannot yet mark their pages.
	for _, statement := range []string{
		"VACUUM (FREEZE) " + t.String(), "VACUUM (FREEZE, ANALYZE) " + t.String(), t.Marking(mark, ""),
	} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return measures, err
		}
	}

	var names, sources []string
	for _, leaf := range t.Leaves {
		names, sources = append(names, t.Member(leaf.Position)), append(sources, leaf.Source)
	}
	err := conn.QueryRow(ctx, measureQuery, names, sources, Schema).Scan(
		&measures.HeapBytes, &measures.ToastBytes, &measures.Pages, &measures.UnfrozenPages, &measures.ReorderedColumn)
	return measures, err
}
