package jobs

import (
	"context"

	"github.com/pgdyno/pgdyno/internal/badrows"
)

// searchRows looks on the source for the rows that would fail a statement or a build.
func searchRows(ctx context.Context, st *step) (record, error) {
	order, err := require[badrows.Order](ctx, st, `SELECT to_jsonb(_pgdyno.search_order_for($1))`)
	if err != nil {
		return nil, err
	}
	source, err := st.openSource(ctx, order.Source)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	var findings []badrows.Finding
	st.session.StandBy(ctx, nil, func() { findings, err = order.Run(ctx, source) })
	return finishing(st, `SELECT _pgdyno.finish_search($1,
		ARRAY(SELECT found FROM jsonb_populate_recordset(NULL::_pgdyno.search_finding, $2) found))`, findings), err
}
