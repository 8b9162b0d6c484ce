package jobs

import "context"

type loadArgs struct{}

func (loadArgs) Kind() string { return "pgdyno_load" }

// pieceOrder is the store's scripts for one piece: see _pgdyno.plan_piece.
type pieceOrder struct {
	clear              string
	prepare            []string
	copy, feed, commit string
}

// load adds one piece to a scratch table, in one transaction with the note that it is there.
func load(ctx context.Context, st *step) (record, error) {
	var order pieceOrder
	err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `SELECT concat(clear), prepare, concat(copy), concat(feed), concat(commit) FROM _pgdyno.plan_piece($1, $2)`,
			st.job, st.surveys).Scan(&order.clear, &order.prepare, &order.copy, &order.feed, &order.commit)
	})
	if err == nil && order.commit != "" {
		err = st.loadPiece(ctx, order)
	}
	return finishing(st, `SELECT _pgdyno.finish_load($1, $2)`, st.surveys), err
}

func (st *step) loadPiece(ctx context.Context, order pieceOrder) error {
	if err := st.session.RunBatches(ctx, order.clear); err != nil {
		return err
	}
	if _, err := st.session.RunAll(ctx, order.prepare...); err != nil {
		return err
	}
	if order.feed == "" {
		st.privateRows = true
	} else if err := st.session.Fill(ctx, order.copy, order.feed); err != nil {
		return err
	}
	marked, err := st.session.Run(ctx, order.commit)
	st.surveys = append(st.surveys, marked)
	return err
}
