package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
)

// lane is one runner's work for one target.
type lane struct {
	runner *runner
	row    targetRow
	// untold is a failure that the store was not there to hear.
	untold *failure
	disks  targetDisks
}

func newLane(r *runner, row targetRow) *lane { return &lane{runner: r, row: row} }

// mostFaults is how often in a row the store may fail even to note a failure.
const mostFaults = 5

// isFaultOfStore tells an error in the store's code or data from an outage, a lock or a want of room.
func isFaultOfStore(err error) bool {
	code := hint.Code(err)
	return errors.Is(err, errLostStore) && code != "" && !slices.Contains([]string{"08", "25", "28", "3D", "40", "53", "55", "57"}, code[:2])
}

func (l *lane) run(ctx context.Context) {
	for faults := 0; ctx.Err() == nil; {
		err := l.compete(ctx)
		if faults++; !isFaultOfStore(err) {
			faults = 0
		} else if faults == mostFaults {
			pgErr, _ := errors.AsType[*pgconn.PgError](err)
			l.runner.giveUp(hint.With(fmt.Errorf("the store keeps failing: %w", pgErr), "See the store's log."))
		}
		l.runner.Logger.Debug("starting again", "target", l.row.Name, "error", err)
		// A wrong password stays wrong, and each try is a line in the server's log.
		if strings.HasPrefix(hint.Code(err), "28") {
			pause(ctx, 2*time.Second)
		}
		pause(ctx, pollInterval)
	}
}

// compete waits for the target's lease, and then works until something fails.
func (l *lane) compete(ctx context.Context) error {
	lease, err := openExpiring(ctx, l.runner.store)
	if err != nil {
		return err
	}
	defer connect.Close(lease)
	if l.untold != nil {
		if err := l.untold.tell(ctx, lease); err != nil && hint.Code(err) == "" {
			return err
		}
		l.untold = nil
	}
	if err := l.awaitLease(ctx, lease); err != nil {
		return err
	}

	// A runner that cannot reach the target gives the lease up, since another one may.
	s := &tenure{lane: l, lease: lease, client: rand.Text()}
	if err := s.reachTarget(ctx); err != nil {
		return err
	}
	defer s.watcher.Close()
	return s.work(ctx)
}

func (l *lane) awaitLease(ctx context.Context, lease *pgx.Conn) error {
	for {
		var held bool
		err := ask(ctx, func(ctx context.Context) error {
			return lease.QueryRow(ctx, `SELECT _pgdyno.take_lease($1)`, l.row.ID).Scan(&held)
		})
		if err != nil || held {
			return err
		}
		pause(ctx, pollInterval)
	}
}
