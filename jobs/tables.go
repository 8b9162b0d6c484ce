package jobs

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/build"
	"github.com/pgdyno/pgdyno/internal/load"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/twin"
)

// The steps that work on a table, which is in the target's own database or in a twin.

func (st *step) twinOf(table scratch.Table) twin.Twin {
	return twin.Twin{Name: table.Twin, Admin: st.session}
}

// atTable does work in the database that has the step's table.
func (st *step) atTable(ctx context.Context, defaults []target.Setting, work func(*target.Session) error) error {
	if st.table.Twin == "" {
		return work(st.session)
	}
	return st.twinOf(st.table).Visit(ctx, defaults, work)
}

// unlessGone is for a step whose empty report tells the store that the table must be made again.
func unlessGone(err error) error {
	if errors.Is(err, twin.ErrGone) {
		return nil
	}
	return err
}

func (st *step) openSource(ctx context.Context, address target.Address) (source *target.Session, err error) {
	st.session.Await(func() { source, err = st.runner.targets.OpenSource(ctx, address) })
	return source, err
}

// atSource does work in a session on the source, while the step's own only keeps its lock.
func (st *step) atSource(ctx context.Context, address target.Address, work func(*target.Session) error) error {
	source, err := st.openSource(ctx, address)
	if err != nil {
		return err
	}
	defer source.Close()
	st.session.StandBy(ctx, nil, func() { err = work(source) })
	return err
}

// makeTwin gives some tables their twin, unless they have one that is sound.
func makeTwin(ctx context.Context, st *step) (record, error) {
	order, err := require[struct {
		Twin   twin.Order      `json:"twin"`
		Source target.Address  `json:"source"`
		Tables []scratch.Table `json:"tables"`
	}](ctx, st, `SELECT to_jsonb(_pgdyno.twin_step_order_for($1))`)
	if err != nil {
		return nil, err
	}
	const finish = `SELECT _pgdyno.finish_twin($1, $2)`
	holdsForAll := func(holds func(scratch.Table, *pgx.Conn) (bool, error)) (all bool, err error) {
		err = st.atTable(ctx, nil, func(session *target.Session) (err error) {
			for _, table := range order.Tables {
				if all, err = holds(table, session.Conn()); err != nil || !all {
					return err
				}
			}
			return nil
		})
		return all, err
	}
	isSound, err := holdsForAll(func(table scratch.Table, conn *pgx.Conn) (bool, error) {
		state, err := table.Survey(ctx, conn)
		return state.IsIntact && !state.Mark.Replayed, err
	})
	if err = unlessGone(err); err != nil || isSound {
		return finishing(st, finish, true), err
	}

	source, err := st.openSource(ctx, order.Source)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	var hasTables bool
	if _, err = st.twinOf(st.table).Make(ctx, source, order.Twin); err == nil {
		hasTables, err = holdsForAll(func(table scratch.Table, conn *pgx.Conn) (bool, error) { return table.MarkIfThere(ctx, conn) })
	}
	return finishing(st, finish, hasTables), err
}

const loadOrder = `SELECT to_jsonb(_pgdyno.load_order_for($1))`

// loadPiece adds one piece to a table.
func loadPiece(ctx context.Context, st *step) (record, error) {
	const finish = `SELECT _pgdyno.finish_load($1, jsonb_populate_record(NULL::_pgdyno.load_report, $2))`
	order, err := require[load.Order](ctx, st, loadOrder)
	if err != nil {
		return nil, err
	}
	origin := st.session
	if st.table.Twin != "" {
		if origin, err = st.openOrigin(ctx, *order.Original); err != nil {
			return finishing(st, finish, load.Report{LacksOrigin: true}), unlessGone(err)
		}
		defer origin.Close()
	}
	report := load.Report{LacksTable: true}
	err = st.atTable(ctx, nil, func(session *target.Session) (err error) {
		report, err = load.Piece(ctx, session, origin, st.table, order)
		return err
	})
	return finishing(st, finish, report), unlessGone(err)
}

// openOrigin gives the session in which a twin's rows are read.
func (st *step) openOrigin(ctx context.Context, original load.Original) (*target.Session, error) {
	if original.DrawnFrom == nil {
		return st.openSource(ctx, *original.Source)
	}
	session, err := st.twinOf(*original.DrawnFrom).Open(ctx, nil)
	if err != nil {
		return nil, err
	}
	if state, err := original.DrawnFrom.Survey(ctx, session.Conn()); err != nil || !state.IsIntact || !state.Mark.Frozen {
		session.Close()
		return nil, cmp.Or(err, twin.ErrGone)
	}
	return session, nil
}

// freeze makes a loaded table ready for trials.
func freeze(ctx context.Context, st *step) (record, error) {
	order, err := require[load.Order](ctx, st, loadOrder)
	if err != nil {
		return nil, err
	}
	var report load.FreezeReport
	if order.Replay != nil {
		report, err = load.ReplayAndFreeze(ctx, st.twinOf(st.table), st.table, order)
	} else {
		err = st.atTable(ctx, nil, func(session *target.Session) (err error) {
			report, err = load.Freeze(ctx, session, st.table, order)
			return err
		})
	}
	return finishing(st, `SELECT _pgdyno.finish_freeze($1, jsonb_populate_record(NULL::_pgdyno.freeze_report, $2))`, report), unlessGone(err)
}

// trial times one build, unless the table's pulse gives the store something else to do first.
func trial(ctx context.Context, st *step) (record, error) {
	pulse, err := st.feelPulse(ctx)
	if err != nil {
		return nil, err
	}
	order, err := exchange[build.Order](ctx, st,
		`SELECT to_jsonb(_pgdyno.begin_trial($1, jsonb_populate_record(NULL::_pgdyno.pulse, $2)))`, pulse)
	if err == nil && order != nil {
		err = st.atTable(ctx, order.Defaults, func(session *target.Session) (err error) {
			st.built, err = st.trialIn(session, *order).Run(ctx)
			return err
		})
		if err == nil {
			err = st.timeWrites(ctx, *order)
		}
	}
	return finishing(st, `SELECT _pgdyno.finish_trial($1, jsonb_populate_record(NULL::_pgdyno.build_report, $2))`, st.built), unlessGone(err)
}

// timeWrites comes after the trial's session has ended, since a database that has one cannot be copied.
func (st *step) timeWrites(ctx context.Context, order build.Order) error {
	for _, script := range order.Writes.Scripts {
		err := st.twinOf(st.table).OnCopy(ctx, order.Writes.NamesStrategy, func(clone twin.Twin) error {
			return clone.Visit(ctx, order.Defaults, func(session *target.Session) error {
				return st.built.Measure(ctx, session, script)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (st *step) feelPulse(ctx context.Context) (pulse scratch.Pulse, err error) {
	feel := func(ctx context.Context, conn *pgx.Conn) (err error) {
		pulse, err = st.table.FeelPulse(ctx, conn)
		return err
	}
	if st.table.Twin == "" {
		err = st.watcher.Look(ctx, feel)
	} else {
		err = st.atTable(ctx, nil, func(session *target.Session) error { return feel(ctx, session.Conn()) })
	}
	return pulse, unlessGone(err)
}

func (st *step) trialIn(session *target.Session, order build.Order) *build.Trial {
	trial := &build.Trial{Order: order, Table: st.table, Session: session, Watcher: st.watcher, Look: st.watcher.Look,
		AsAdmin: func(_ context.Context, work func(*target.Session) error) error { return work(session) }}
	if st.table.Twin == "" {
		return trial
	}
	trial.AsAdmin = func(ctx context.Context, work func(*target.Session) error) error {
		return st.twinOf(st.table).AsAdmin(ctx, session, work)
	}
	trial.Look = func(ctx context.Context, queries func(context.Context, *pgx.Conn) error) error {
		other, err := session.Another(ctx)
		if err != nil {
			return err
		}
		defer other.Close()
		return queries(ctx, other.Conn())
	}
	return trial
}
