package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/scratch"
)

// HoldOut moves some rows out of a loaded table, to serve as queries that no index has seen.
type HoldOut struct {
	MostRows int64 `json:"most_rows"`
	// Statements fill the table beside it: see sql/target/hold_out.sql.
	Statements string `json:"statements"`
}

// holdOut does that unless the mark says that it is done, and returns the number of those rows.
func (p *piece) holdOut(ctx context.Context, conn *pgx.Conn) (rows int, err error) {
	held := p.table.Held()
	if p.mark.MostHeld == 0 {
		p.mark.MostHeld = p.HoldOut.MostRows
		isUnlogged := p.IsUnlogged ||
			p.Original != nil && slices.ContainsFunc(p.Original.Relations, func(r Relation) bool { return r.IsUnlogged })
		_, err = conn.Exec(ctx, strings.Join([]string{begin,
			fmt.Sprintf("%s %s (LIKE %s, pgdyno_distances float8[]) WITH (%s)", createTable(isUnlogged), held, p.table, scratch.NoAutovacuum),
			held.Securing(), held.RefusingPublications(), p.HoldOut.Statements, p.table.Marking(p.mark, ""), "COMMIT"}, "; "))
	}
	if err == nil {
		err = conn.QueryRow(ctx, "SELECT count(*) FROM "+held.String()).Scan(&rows)
	}
	return rows, err
}
