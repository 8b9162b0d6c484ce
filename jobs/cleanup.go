package jobs

import "context"

type cleanupArgs struct{}

func (cleanupArgs) Kind() string { return "pgdyno_cleanup" }

// cleanup drops a scratch table that is no longer needed.
func cleanup(ctx context.Context, st *step) (record, error) {
	var script *string
	var kept *bool
	err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `SELECT script, keep FROM _pgdyno.plan_cleanup($1)`, st.job).Scan(&script, &kept)
	})
	if err == nil && script != nil {
		err = st.session.RunBatches(ctx, *script)
	}
	return finishing(st, `SELECT _pgdyno.finish_cleanup($1, $2)`, kept), err
}
