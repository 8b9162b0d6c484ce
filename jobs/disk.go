package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/disk"
	"github.com/pgdyno/pgdyno/internal/hint"
)

// A quick disk takes half of disk.Reserve in this time.
const diskInterval = 25 * time.Millisecond

// targetDisks is what a lane knows of them. It outlasts a tenure, since a server that is down cannot be asked.
type targetDisks struct {
	disks disk.Disks
	// before is their room when the target was reached.
	before disk.Room
	// mayBeFull says that the last step which wrote there ended in a crash or for want of room.
	mayBeFull bool
}

func (t *targetDisks) find(ctx context.Context, conn *pgx.Conn) error {
	disks, err := disk.Of(ctx, conn)
	if err == nil {
		t.disks, t.before = disks, disks.Room()
	}
	return err
}

// outageHint is empty unless a disk may be why the target is out of reach.
func (t *targetDisks) outageHint() string {
	if full := t.disks.Room().Full(nil); full != "" {
		return "Its disk is full: " + full + ". Free some, and start the server."
	}
	if t.mayBeFull && len(t.disks) == 0 {
		return "It went down while pgdyno wrote to it, so its disk may be full. If its log says so, free some and start it."
	}
	return ""
}

// writing is an action that takes disk on the target. It is stopped before a disk that the runner sees is full.
func writing(act action) action {
	return func(ctx context.Context, st *step) (record, error) {
		watchedCtx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		if disks, before := st.disks.disks, st.disks.before; len(disks) > 0 {
			go func() { stop(awaitFull(watchedCtx, disks, before)) }()
		}
		result, err := act(watchedCtx, st)
		if cause := context.Cause(watchedCtx); err != nil && hint.Code(cause) == pgerrcode.DiskFull {
			err = cause
		}
		farewell := st.session.Farewell()
		st.disks.mayBeFull = hint.Code(err) == pgerrcode.DiskFull || farewell != nil && farewell.Code == pgerrcode.CrashShutdown
		return result, err
	}
}

func awaitFull(ctx context.Context, disks disk.Disks, before disk.Room) error {
	for ; ctx.Err() == nil; pause(ctx, diskInterval) {
		if full := disks.Room().Full(before); full != "" {
			return &pgconn.PgError{Code: pgerrcode.DiskFull, Message: "the target's disk is nearly full: " + full}
		}
	}
	return ctx.Err()
}
