package load

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Original is a user's table to copy.
type Original struct {
	Relations []Relation `json:"relations"`
	Columns   []Column   `json:"columns"`
	// Blocks is the length of the largest leaf.
	Blocks uint64 `json:"blocks"`
	// NeedsUniqueness says that a row that was copied twice would fail a build.
	NeedsUniqueness bool    `json:"needs_uniqueness"`
	Sample          *Sample `json:"sample"`
	Reading         Reading `json:"reading"`
	// A copy in a twin gets its rows from the Source, or from a larger sample that it is DrawnFrom.
	Source    *target.Address `json:"source"`
	DrawnFrom *scratch.Table  `json:"drawn_from"`
	// SearchPath is for the functions of the columns that a twin generates.
	SearchPath string `json:"search_path"`
	// Compression is the source's default, if the target has another.
	Compression string `json:"compression"`
}

// Sample reads the first Length blocks of each Period, and keeps each row there with a Chance.
type Sample struct {
	Length uint64  `json:"length"`
	Period uint64  `json:"period"`
	Chance float64 `json:"chance"`
	Seed   int64   `json:"seed"`
	// Key has the columns by which rows are drawn, if they must join those of another sample.
	Key []string `json:"key"`
}

// rows is what stands after FROM. Partitions are read through their parent, on which alone the role needs SELECT.
// Children by plain inheritance are no part of an index on the parent.
func (o Original) rows() string {
	if o.Relations[0].PartitionKey == "" {
		return "ONLY " + o.Relations[0].Name
	}
	return o.Relations[0].Name
}

// columns is what stands after SELECT. A larger sample has its filler already.
func (o Original) columns() string {
	var columns []string
	for _, column := range o.Columns {
		column.IsCopied = column.IsCopied || o.DrawnFrom != nil
		if !column.IsVirtual {
			columns = append(columns, column.reading())
		}
	}
	return strings.Join(columns, ", ")
}

// A standby's snapshot lists no transactions, so there all from the oldest one count as under way.
const surveyQuery = `
SELECT coalesce(sum(pg_relation_filenode(member)::bigint), 0)::bigint,
       CASE WHEN pg_is_in_recovery() THEN format('%1$s:%1$s:', pg_snapshot_xmin(pg_current_snapshot()))
            ELSE pg_current_snapshot()::text END
FROM (SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1))) tree (member)`

// survey gives the mark with which a copy in several pieces would start now.
func (o Original) survey(ctx context.Context, conn *pgx.Conn) (mark scratch.Mark, err error) {
	err = conn.QueryRow(ctx, surveyQuery, o.Relations[0].Name).Scan(&mark.SourceFiles, &mark.Snapshot)
	return mark, blameSource(err)
}

// copy sends each transaction that locks the source as one message, so that the lock ends even if
// this process stands still.
func (p piece) copy(ctx context.Context, conn *pgx.Conn) error {
	// A snapshot does not list subtransactions, so those under way are given time to end.
	if p.isFirst() && p.mark.Snapshot != "" {
		if err := scratch.AwaitOldSnapshots(ctx, conn); err != nil {
			return err
		}
	}
	if _, err := conn.Exec(ctx, p.opening(p.createCopy)+"; COMMIT"); err != nil {
		// Making a table takes other privileges than those on the source.
		if hint.Code(err) == pgerrcode.InsufficientPrivilege {
			return err
		}
		return blameSource(err)
	}
	_, err := conn.Exec(ctx, begin+"; "+p.closing("INSERT INTO "+p.table.String()+" "+p.rows(0)))
	return target.OnPrivateRows(blameSource(err))
}

// blameSource marks the errors that come of a source that was dropped, altered or closed to the role.
func blameSource(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch pgErr.Code {
	case pgerrcode.UndefinedTable, pgerrcode.InvalidSchemaName, pgerrcode.InsufficientPrivilege:
		if !strings.Contains(pgErr.Message, scratch.Schema) {
			return target.OnSource(err)
		}
	case pgerrcode.UndefinedColumn, pgerrcode.DatatypeMismatch, pgerrcode.NotNullViolation, pgerrcode.CheckViolation:
		return target.OnSource(err)
	}
	return err
}
