package jobs

import "context"

type freezeArgs struct{}

func (freezeArgs) Kind() string { return "pgdyno_freeze" }

// freeze vacuums and analyses a loaded table, so that no trial pays for being the first to read it.
func freeze(ctx context.Context, st *step) (record, error) {
	var scripts []string
	if err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `SELECT _pgdyno.plan_freeze($1, $2)`, st.job, st.surveys).Scan(&scripts)
	}); err != nil {
		return nil, err
	}
	st.privateRows = true
	replies, err := st.session.RunAll(ctx, scripts...)
	return finishing(st, `SELECT _pgdyno.finish_freeze($1, $2)`, append(st.surveys, replies...)), err
}
