package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/inquiry"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Each kind of step takes an order from the store, has a package act on it, and hands back the report.
// sql/steps/types.sql has both. A job's arguments are empty: the store's step row says what it is about.
type (
	inspectArgs     struct{}
	censusArgs      struct{}
	searchArgs      struct{}
	twinArgs        struct{}
	loadArgs        struct{}
	freezeArgs      struct{}
	trialArgs       struct{}
	completeArgs    struct{}
	timingArgs      struct{}
	cleanupArgs     struct{}
	concurrencyArgs struct{}
	speedArgs       struct{}
)

func (inspectArgs) Kind() string     { return "pgdyno_inspect" }
func (censusArgs) Kind() string      { return "pgdyno_census" }
func (searchArgs) Kind() string      { return "pgdyno_search" }
func (twinArgs) Kind() string        { return "pgdyno_twin" }
func (loadArgs) Kind() string        { return "pgdyno_load" }
func (freezeArgs) Kind() string      { return "pgdyno_freeze" }
func (trialArgs) Kind() string       { return "pgdyno_trial" }
func (completeArgs) Kind() string    { return "pgdyno_complete" }
func (timingArgs) Kind() string      { return "pgdyno_timing" }
func (cleanupArgs) Kind() string     { return "pgdyno_cleanup" }
func (concurrencyArgs) Kind() string { return "pgdyno_concurrency_test" }
func (speedArgs) Kind() string       { return "pgdyno_speed_test" }

// inspect describes the target and the source to the store, which plans the sweep.
func inspect(ctx context.Context, st *step) (record, error) {
	replies, err := inquire(ctx, st, `SELECT * FROM _pgdyno.inspect_questions($1, _pgdyno.facts_in($2))`)
	return finishing(st, `SELECT _pgdyno.finish_inspect($1, _pgdyno.facts_in($2))`, replies), err
}

// census learns from a real table what its samples cannot tell.
func census(ctx context.Context, st *step) (record, error) {
	replies, err := inquire(ctx, st, `SELECT * FROM _pgdyno.census_questions($1, _pgdyno.facts_in($2))`)
	return finishing(st, `SELECT _pgdyno.finish_census($1, _pgdyno.facts_in($2))`, replies), err
}

// inquire asks the sweep's servers the questions that a query gives, until it gives none.
func inquire(ctx context.Context, st *step, questions string) ([]inquiry.Reply, error) {
	source, err := fetch[target.Address](ctx, st,
		`SELECT (SELECT to_jsonb(_pgdyno.source_address(sweep_id)) FROM _pgdyno.step WHERE job_id = $1)`)
	if err != nil {
		return nil, err
	}
	asking := inquiry.Inquiry{Target: st.session, Addresses: st.runner.targets, Source: source, Twin: st.twinOf(st.table)}
	asking.NextRound = func(ctx context.Context, replies []inquiry.Reply) (round []inquiry.Question, err error) {
		st.extraTime = timeToPlan(replies)
		err = st.inTransaction(ctx, func(ctx context.Context, tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, questions, st.job, replies)
			round, err = pgx.CollectRows(rows, pgx.RowToStructByName[inquiry.Question])
			return err
		})
		return round, err
	}
	return asking.Run(ctx)
}

// timeToPlan grows with the tables and the names that a plan must take in. It is ten times what that usually takes.
func timeToPlan(replies []inquiry.Reply) time.Duration {
	const bytesPerStep, perStep = 200_000, 10 * time.Second
	size := 0
	for _, reply := range replies {
		size += len(reply.Reply)
	}
	return time.Duration(size/bytesPerStep) * perStep
}

// cleanup drops a scratch table or a twin, unless that is needed again.
func cleanup(ctx context.Context, st *step) (record, error) {
	keep, err := fetch[bool](ctx, st, `SELECT _pgdyno.cleanup_keeps($1)`)
	switch {
	case err != nil || keep == nil:
	case st.table.Twin == "":
		err = st.table.CleanUp(ctx, st.session.Conn(), *keep)
	case !*keep:
		err = st.twinOf(st.table).Drop(ctx)
	}
	return finishing(st, `SELECT _pgdyno.finish_cleanup($1, $2)`, keep), err
}

// testConcurrency times builds that run side by side.
func testConcurrency(ctx context.Context, st *step) (record, error) {
	order, err := require[target.ConcurrencyTest](ctx, st, `SELECT to_jsonb(_pgdyno.concurrency_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var seconds []float64
	st.session.Await(func() { seconds, err = order.Run(ctx, st.session) })
	return finishing(st, `SELECT _pgdyno.finish_concurrency_test($1, $2)`, seconds), err
}

// testSpeed sets the source's speed against the target's.
func testSpeed(ctx context.Context, st *step) (record, error) {
	order, err := require[target.SpeedTest](ctx, st, `SELECT to_jsonb(_pgdyno.speed_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var turns []target.SpeedTurn
	err = st.atSource(ctx, order.Source, func(source *target.Session) (err error) {
		turns, err = order.Run(ctx, source, st.session)
		return err
	})
	return finishing(st, `SELECT _pgdyno.finish_speed_test($1,
		ARRAY(SELECT turn FROM jsonb_populate_recordset(NULL::_pgdyno.speed_turn, $2) turn))`, turns), err
}
