package progress

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/store"
)

// Each look costs the store a few milliseconds, perhaps on the server that is being measured.
const lookInterval = 500 * time.Millisecond

// A glance only asks whether a sweep has ended, and costs far less.
const glanceInterval = 100 * time.Millisecond

// Follower shows a store's sweeps on a display, through any outage of the store.
type Follower struct {
	Store   *pgx.ConnConfig
	Display *Display
	// IsOwner says that the role may glance at the store's own tables.
	IsOwner bool
	conn    *pgx.Conn
	// watched are the sweeps whose end is still to be shown.
	watched []string
}

// One follows a sweep until it comes to rest.
func (f *Follower) One(ctx context.Context, name string) error {
	looked := time.Now()
	return f.follow(ctx, glanceInterval, func(ctx context.Context) (bool, error) {
		if time.Since(looked) < lookInterval {
			if !f.IsOwner {
				return false, nil
			} else if isActive, err := store.IsActive(ctx, f.conn, name); err != nil || isActive {
				return false, err
			}
		}
		looked = time.Now()
		status, err := store.StatusOf(ctx, f.conn, name)
		if err == nil {
			f.Display.Show([]store.Status{status})
		}
		return status.AtRest(), err
	})
}

// All follows every active sweep until ctx ends. Then it looks once more, to show how they ended.
func (f *Follower) All(ctx context.Context) error {
	err := f.follow(ctx, lookInterval, f.lookAtAll)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = f.try(last, f.lookAtAll) // a store that is down has nothing to show
	f.hangUp()
	f.Display.Clear()
	return err
}

func (f *Follower) lookAtAll(ctx context.Context) (over bool, err error) {
	statuses, err := store.StatusesSince(ctx, f.conn, f.watched)
	if err != nil {
		return false, err
	}
	f.Display.Show(statuses)
	f.watched = nil
	for _, status := range statuses {
		if !status.AtRest() {
			f.watched = append(f.watched, status.Name)
		}
	}
	return false, nil
}

func (f *Follower) follow(ctx context.Context, interval time.Duration, look func(context.Context) (bool, error)) error {
	defer f.Display.Clear()
	defer f.hangUp()
	for {
		// The wait comes first: a runner that starts with the follower is not yet to be seen.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
		over, err := f.try(ctx, look)
		if err == nil && over || errors.Is(err, store.ErrNoSweep) || hint.Code(err) == "42501" {
			return err
		}
		if err != nil {
			f.hangUp()
		}
	}
}

func (f *Follower) try(ctx context.Context, look func(context.Context) (bool, error)) (over bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	if f.conn == nil {
		if f.conn, err = connect.Open(ctx, connect.ForStore(f.Store), "the store"); err != nil {
			return false, err
		}
	}
	return look(ctx)
}

func (f *Follower) hangUp() {
	if f.conn != nil {
		connect.Close(f.conn)
		f.conn = nil
	}
}
