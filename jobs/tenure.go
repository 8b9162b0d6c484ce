package jobs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/migrations"
)

const heartbeatInterval = 500 * time.Millisecond

var errUndelivered = errors.New("the queue stopped delivering jobs")

// tenure is the time for which a lane holds the lease.
type tenure struct {
	*lane
	lease *pgx.Conn
	// client names the River client. A job in any other's hands is an orphan.
	client  string
	spares  target.Spares
	watcher *target.Watcher
	pool    *pgxpool.Pool
	ctx     context.Context
	end     context.CancelCauseFunc

	// busy is held while a step runs.
	busy   sync.Mutex
	mu     sync.Mutex
	inHand inHand
}

// inHand is the step that is being worked; job is 0 between steps.
type inHand struct {
	job        int64
	waitingFor string
	abandon    context.CancelCauseFunc
}

func (s *tenure) holding() inHand {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inHand
}

func (s *tenure) hold(step inHand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inHand = step
}

func (s *tenure) reachTarget(ctx context.Context) (err error) {
	if s.spares.Target, err = s.runner.targets.Resolve(s.row.Address); err == nil {
		s.watcher, err = target.NewWatcher(ctx, s.spares.Target)
	}
	if err == nil {
		if err = s.watcher.Look(ctx, s.disks.find); err != nil {
			s.watcher.Close()
		}
	}
	var problem *string
	if err != nil {
		message, advice := hint.Split(err)
		problem = new(strings.TrimSuffix(message+". "+cmp.Or(s.disks.outageHint(), advice), ". "))
	}
	// Should this fail, so will the first heartbeat.
	_ = ask(ctx, func(ctx context.Context) error {
		_, err := s.lease.Exec(ctx, `SELECT _pgdyno.note_target_problem($1, $2)`, s.row.ID, problem)
		return err
	})
	return err
}

func (s *tenure) work(ctx context.Context) error {
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	client, err := s.startRiver()
	if err != nil {
		return err
	}
	if err := s.beat(); s.ctx.Err() == nil {
		s.end(errors.Join(errLostStore, err))
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	// Without a store River takes long to stop. It has nothing left to save, so nobody waits for it.
	go func() {
		<-client.Stopped()
		s.pool.Close()
	}()
	return context.Cause(s.ctx)
}

func (s *tenure) startRiver() (*river.Client[pgx.Tx], error) {
	var err error
	if s.pool, err = connect.Pool(s.ctx, s.runner.store, 3); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	addStep[inspectArgs](workers, s, writing(inspect))
	addStep[censusArgs](workers, s, census)
	addStep[searchArgs](workers, s, searchRows)
	addStep[twinArgs](workers, s, writing(makeTwin))
	addStep[loadArgs](workers, s, writing(loadPiece))
	addStep[freezeArgs](workers, s, writing(freeze))
	addStep[trialArgs](workers, s, writing(trial))
	addStep[completeArgs](workers, s, writing(completeTwin))
	addStep[timingArgs](workers, s, writing(timeStatements))
	addStep[cleanupArgs](workers, s, cleanup)
	addStep[concurrencyArgs](workers, s, writing(testConcurrency))
	addStep[speedArgs](workers, s, testSpeed)

	client, err := river.NewClient(riverpgxv5.New(s.pool), &river.Config{
		ID:      s.client,
		Schema:  migrations.RiverSchema,
		Queues:  map[string]river.QueueConfig{s.row.Queue: {MaxWorkers: 1}},
		Workers: workers,
		// A build may take hours. River then rescues no job, which the heartbeat does instead.
		JobTimeout: -1,
		// The default of 100 ms would come between any two steps.
		FetchCooldown: time.Millisecond,
		// The leader's chores would write during builds.
		LeaderElectionDisabled: true,
		Logger:                 slog.New(slog.DiscardHandler),
	})
	if err == nil {
		// Start may hang on a connection that went silent, while the lease runs out.
		timeout := time.AfterFunc(connect.Timeout, func() { s.end(errLostStore) })
		err = client.Start(s.ctx)
		timeout.Stop()
	}
	if err != nil {
		go s.pool.Close()
	}
	return client, err
}

// beat keeps the lease, has the store replace orphaned steps, and stops a step that no longer counts.
func (s *tenure) beat() error {
	var noted progress
	var waiting int64
	waitingSince := time.Now()
	for s.ctx.Err() == nil {
		step := s.holding()
		var live int64
		// The lease must outlive an order to stop, until the step has been handed back.
		err := ask(context.WithoutCancel(s.ctx), func(ctx context.Context) error {
			phase, blocker := s.watcher.Activity()
			if now := (progress{step.job, phase, cmp.Or(step.waitingFor, blocker)}); now != noted && step.job != 0 {
				noted = now
				if _, err := s.lease.Exec(ctx, `SELECT _pgdyno.note_progress($1, $2, $3, $4)`, s.row.ID, now.job, now.phase, now.waitingFor); err != nil {
					return err
				}
			}
			return s.lease.QueryRow(ctx, `SELECT coalesce(_pgdyno.heartbeat($1, $2), 0)`, s.row.ID, s.client).Scan(&live)
		})
		switch {
		case err != nil:
			return err
		case step.job != 0 && step.job != live:
			step.abandon(errWithdrawn)
		case step.job != 0 || live == 0 || live != waiting:
			waiting, waitingSince = live, time.Now()
		case time.Since(waitingSince) > connect.Timeout:
			return errUndelivered
		}
		pause(s.ctx, heartbeatInterval)
	}
	return nil
}

type progress struct {
	job               int64
	phase, waitingFor string
}
