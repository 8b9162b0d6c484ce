package jobs

import "context"

type loadArgs struct{}

func (loadArgs) Kind() string { return "pgdyno_load" }

// load adds one piece to a scratch table, in one transaction with the note that it is there.
func load(ctx context.Context, st *step) (record, error) {
	var prepare []string
	var fill, feed, mark *string
	if err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `SELECT prepare, fill, feed, mark, private_rows FROM _pgdyno.plan_piece($1, $2)`, st.job, st.surveys).
			Scan(&prepare, &fill, &feed, &mark, &st.privateRows)
	}); err != nil {
		return nil, err
	}

	if fill != nil {
		if _, err := st.session.RunAll(ctx, prepare...); err != nil {
			return nil, err
		}
		if err := st.session.Fill(ctx, *fill, feed); err != nil {
			return nil, err
		}
		marked, err := st.session.RunAll(ctx, *mark, "COMMIT")
		if err != nil {
			return nil, err
		}
		st.surveys = append(st.surveys, marked...)
	}
	return finishing(st, `SELECT _pgdyno.finish_load($1, $2)`, st.surveys), nil
}
