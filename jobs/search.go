package jobs

import (
	"context"

	"github.com/pgdyno/pgdyno/internal/badrows"
	"github.com/pgdyno/pgdyno/internal/target"
)

// searchRows looks on the source for the rows that would fail a statement or a build.
func searchRows(ctx context.Context, st *step) (record, error) {
	order, err := require[badrows.Order](ctx, st, `SELECT to_jsonb(_pgdyno.search_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var findings []badrows.Finding
	err = st.atSource(ctx, order.Source, func(source *target.Session) (err error) {
		findings, err = order.Run(ctx, source)
		return err
	})
	return finishing(st, `SELECT _pgdyno.finish_search($1,
		ARRAY(SELECT found FROM jsonb_populate_recordset(NULL::_pgdyno.search_finding, $2) found))`, findings), err
}
