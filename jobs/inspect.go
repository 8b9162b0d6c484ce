package jobs

import (
	"context"

	"github.com/pgdyno/pgdyno/internal/target"
)

// A job's arguments are empty: the store's step row says what it is about.
type inspectArgs struct{}

func (inspectArgs) Kind() string { return "pgdyno_inspect" }

// inspect describes the target to the store, which plans the sweep.
func inspect(ctx context.Context, st *step) (record, error) {
	facts, err := st.session.Inquire(ctx, func(ctx context.Context, facts target.Facts) (topic, script *string, err error) {
		err = st.askStore(ctx, func(ctx context.Context) error {
			return st.pool.QueryRow(ctx, `SELECT i.* FROM _pgdyno.step s, _pgdyno.next_inquiry(s.sweep_id, $2) i WHERE s.job_id = $1`,
				st.job, facts).Scan(&topic, &script)
		})
		return topic, script, err
	})
	return finishing(st, `SELECT _pgdyno.finish_inspect($1, $2)`, facts), err
}
