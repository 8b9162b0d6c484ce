package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/build"
	"github.com/pgdyno/pgdyno/internal/load"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Each kind of step takes an order from the store, has a package act on it, and hands back the report.
// sql/steps/types.sql has both. A job's arguments are empty: the store's step row says what it is about.
type (
	inspectArgs struct{}
	censusArgs  struct{}
	loadArgs    struct{}
	freezeArgs  struct{}
	trialArgs   struct{}
	cleanupArgs struct{}
	crowdArgs   struct{}
)

func (inspectArgs) Kind() string { return "pgdyno_inspect" }
func (censusArgs) Kind() string  { return "pgdyno_census" }
func (loadArgs) Kind() string    { return "pgdyno_load" }
func (freezeArgs) Kind() string  { return "pgdyno_freeze" }
func (trialArgs) Kind() string   { return "pgdyno_trial" }
func (cleanupArgs) Kind() string { return "pgdyno_cleanup" }
func (crowdArgs) Kind() string   { return "pgdyno_crowd" }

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
func inquire(ctx context.Context, st *step, questions string) ([]target.Reply, error) {
	source, err := fetch[target.Address](ctx, st,
		`SELECT (SELECT to_jsonb(_pgdyno.source_address(sweep_id)) FROM _pgdyno.step WHERE job_id = $1)`)
	if err != nil {
		return nil, err
	}
	inquiry := target.Inquiry{Target: st.session, Addresses: st.runner.targets, Source: source}
	inquiry.NextRound = func(ctx context.Context, replies []target.Reply) (round []target.Question, err error) {
		st.extraTime = timeToPlan(replies)
		err = st.inTransaction(ctx, func(ctx context.Context, tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, questions, st.job, replies)
			round, err = pgx.CollectRows(rows, pgx.RowToStructByName[target.Question])
			return err
		})
		return round, err
	}
	return inquiry.Run(ctx)
}

// timeToPlan grows with the tables and the names that a plan must take in. It is ten times what that usually takes.
func timeToPlan(replies []target.Reply) time.Duration {
	const bytesPerStep, perStep = 200_000, 10 * time.Second
	size := 0
	for _, reply := range replies {
		size += len(reply.Reply)
	}
	return time.Duration(size/bytesPerStep) * perStep
}

const loadOrder = `SELECT to_jsonb(_pgdyno.load_order_for($1))`

// loadPiece adds one piece to a scratch table.
func loadPiece(ctx context.Context, st *step) (record, error) {
	order, err := require[load.Order](ctx, st, loadOrder)
	if err != nil {
		return nil, err
	}
	report, err := load.Piece(ctx, st.session, st.table, order, st.runner.targets)
	return finishing(st, `SELECT _pgdyno.finish_load($1, jsonb_populate_record(NULL::_pgdyno.load_report, $2))`, report), err
}

// freeze makes a loaded table ready for trials.
func freeze(ctx context.Context, st *step) (record, error) {
	order, err := require[load.Order](ctx, st, loadOrder)
	if err != nil {
		return nil, err
	}
	report, err := load.Freeze(ctx, st.session, st.table, order)
	return finishing(st, `SELECT _pgdyno.finish_freeze($1, jsonb_populate_record(NULL::_pgdyno.freeze_report, $2))`, report), err
}

// trial times one build, unless the table's pulse gives the store something else to do first.
func trial(ctx context.Context, st *step) (record, error) {
	var pulse scratch.Pulse
	err := st.watcher.Look(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		pulse, err = st.table.FeelPulse(ctx, conn)
		return err
	})
	if err != nil {
		return nil, err
	}
	order, err := exchange[build.Order](ctx, st,
		`SELECT to_jsonb(_pgdyno.begin_trial($1, jsonb_populate_record(NULL::_pgdyno.pulse, $2)))`, pulse)
	if err == nil && order != nil {
		st.built, err = (&build.Trial{Order: *order, Table: st.table, Session: st.session, Watcher: st.watcher}).Run(ctx)
	}
	return finishing(st, `SELECT _pgdyno.finish_trial($1, jsonb_populate_record(NULL::_pgdyno.build_report, $2))`, st.built), err
}

// cleanup drops a scratch table, unless that is needed again.
func cleanup(ctx context.Context, st *step) (record, error) {
	keep, err := fetch[bool](ctx, st, `SELECT _pgdyno.cleanup_keeps($1)`)
	if err == nil && keep != nil {
		err = st.table.CleanUp(ctx, st.session.Conn(), *keep)
	}
	return finishing(st, `SELECT _pgdyno.finish_cleanup($1, $2)`, keep), err
}

// crowd times builds that run side by side.
func crowd(ctx context.Context, st *step) (record, error) {
	order, err := require[target.Crowd](ctx, st, `SELECT to_jsonb(_pgdyno.crowd_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var seconds []float64
	st.session.Await(func() { seconds, err = order.Run(ctx, st.session) })
	return finishing(st, `SELECT _pgdyno.finish_crowd($1, $2)`, seconds), err
}
