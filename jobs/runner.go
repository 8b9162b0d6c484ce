// Package jobs is the runner: it works the steps that the store enqueues in River.
//
// The store decides what comes next and keeps all state, so a runner may die at any moment. For
// each target with work, a runner has a lane; the lane that holds the target's lease runs a River
// client on the target's queue. On any doubt a lane drops everything and starts again.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/migrations"
)

// Config says what a runner works on.
type Config struct {
	// Store is the way to the store, as its owner or a member of that role. It is required.
	Store *pgx.ConnConfig
	// TargetURLs are connection strings with passwords. Each serves the targets and the sources of
	// its host, port and user. Others need a password file.
	TargetURLs []string
	// OnlyTarget limits the runner to the target of this name. By default it serves all.
	OnlyTarget string
	// UntilIdle ends the work when no sweep is queued or running. By default it waits for more.
	UntilIdle bool
	// Logger hears of lost and regained connections. By default nobody does.
	Logger *slog.Logger
}

// pollInterval bounds how long new work, a free lease or a server that is back goes unnoticed.
const pollInterval = 250 * time.Millisecond

const strandedTimeout = 3 * time.Second

type runner struct {
	Config
	store   *pgx.ConnConfig
	targets target.Addresses
	lanes   map[int32]context.CancelFunc
	running sync.WaitGroup
	giveUp  context.CancelCauseFunc
}

// Work runs steps until ctx ends, and then returns ctx's error; or with UntilIdle until none is
// left. It outlasts any outage of the store or a target. The store must be installed.
func Work(ctx context.Context, config Config) error {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	outer := ctx
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	r := runner{
		giveUp:  giveUp,
		Config:  config,
		store:   connect.ForRunner(config.Store),
		targets: target.Addresses{Store: config.Store, URLs: config.TargetURLs},
		lanes:   map[int32]context.CancelFunc{},
	}
	defer r.running.Wait()
	defer r.keepLanes(ctx, nil)

	outage := outageLog{logger: r.Logger, of: "the store"}
	for {
		err := r.supervise(ctx, &outage)
		if ctx.Err() != nil {
			return cmp.Or(outer.Err(), context.Cause(ctx))
		}
		if err == nil || isHopeless(err) {
			return err
		}
		outage.began(err)
		pause(ctx, pollInterval)
	}
}

// isHopeless tells an error that waiting will not mend from an outage.
func isHopeless(err error) bool {
	return hint.Code(err) == "42501" ||
		errors.Is(err, migrations.ErrNewerStore) || errors.Is(err, migrations.ErrOutdated) || errors.Is(err, migrations.ErrNotInstalled)
}

// supervise keeps a lane for each target with work, for as long as its own connection lasts.
func (r *runner) supervise(ctx context.Context, outage *outageLog) error {
	conn, err := openExpiring(ctx, r.store)
	if err != nil {
		return err
	}
	defer connect.Close(conn)
	err = ask(ctx, func(ctx context.Context) error {
		_, err := conn.Exec(ctx, `SELECT _pgdyno.announce_runner(coalesce((SELECT id FROM _pgdyno.target WHERE name = $1), 0))`, r.OnlyTarget)
		return err
	})
	needed := time.Now()
	for err == nil {
		var busy []targetRow
		if busy, err = r.busyTargets(ctx, conn); err != nil {
			break
		}
		outage.ended()
		if slices.ContainsFunc(busy, func(row targetRow) bool { return !row.Stranded }) {
			needed = time.Now()
		}
		// A stranded target gets a moment, since the store's word on it may be old.
		if r.UntilIdle && (len(busy) == 0 || time.Since(needed) > strandedTimeout) {
			for _, row := range busy {
				r.Logger.Warn("scratch tables are left on a target that is out of reach", "target", row.Name)
			}
			break
		}
		r.keepLanes(ctx, busy)
		pause(ctx, pollInterval)
	}
	return err
}

type targetRow struct {
	target.Address
	ID       int32
	Queue    string
	Stranded bool
}

func (r *runner) busyTargets(ctx context.Context, conn *pgx.Conn) (busy []targetRow, err error) {
	err = ask(ctx, func(ctx context.Context) error {
		// After an upgrade the store's functions may mean something else.
		if err := migrations.Check(ctx, conn); err != nil {
			return err
		}
		rows, _ := conn.Query(ctx, `SELECT * FROM _pgdyno.targets_with_work() WHERE $1 IN ('', name)`, r.OnlyTarget)
		busy, err = pgx.CollectRows(rows, pgx.RowToStructByName[targetRow])
		return err
	})
	return busy, err
}

// keepLanes starts and stops lanes so that the busy targets have one, and no other has.
func (r *runner) keepLanes(ctx context.Context, busy []targetRow) {
	kept := make(map[int32]context.CancelFunc, len(busy))
	for _, row := range busy {
		stop := r.lanes[row.ID]
		delete(r.lanes, row.ID)
		if stop == nil {
			var laneCtx context.Context
			laneCtx, stop = context.WithCancel(ctx)
			r.running.Go(func() { newLane(r, row).run(laneCtx) })
		}
		kept[row.ID] = stop
	}
	for _, stop := range r.lanes {
		stop()
	}
	r.lanes = kept
}
