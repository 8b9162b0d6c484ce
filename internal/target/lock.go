package target

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// The key is 'dyn5' in ASCII, after those of _pgdyno.lock_class. It is the same for every store.
const (
	tryLock = `SELECT pg_try_advisory_lock(x'64796e35'::int, 0)`
	// Advisory locks are per database, but pg_locks shows the whole server's. Of two sessions that
	// each lock first and look second, at least one sees the other.
	heldElsewhere = `SELECT EXISTS (SELECT FROM pg_lock_status()
		WHERE locktype = 'advisory' AND granted AND classid = x'64796e35'::int::oid AND objsubid = 2 AND pid <> pg_backend_pid())`
	// After a build the session has the user's search_path.
	unlock = `SELECT pg_catalog.pg_advisory_unlock_all()`
	// Job ids only grow, so a runner that wakes up late cannot end its successor's build.
	endOrphans = `SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
		WHERE substring(application_name FROM '^pgdyno ' || $1::text || ' job ([0-9]{1,18})$')::bigint < $2::bigint`
)

// Lock waits until the session is the only one at work on its server, and ends those that earlier
// steps of this target left behind. It calls waiting if it has to wait.
func (s *Session) Lock(ctx context.Context, waiting func()) error {
	// It polls: a session blocked on the lock would deadlock with the holder's concurrent build.
	for attempt := 0; ; attempt++ {
		// Another role's orphan cannot be ended, only waited for.
		if _, err := s.conn.Exec(ctx, endOrphans, s.target.Token, s.job); err != nil && hint.Code(err) != "42501" {
			return err
		}
		if locked, err := s.tryLock(ctx); err != nil || locked {
			return err
		}
		if attempt == 2 {
			waiting()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20*time.Millisecond + rand.N(80*time.Millisecond)):
		}
	}
}

func (s *Session) tryLock(ctx context.Context) (bool, error) {
	var locked, contested bool
	if err := s.conn.QueryRow(ctx, tryLock).Scan(&locked); err != nil || !locked {
		return false, err
	}
	if err := s.conn.QueryRow(ctx, heldElsewhere).Scan(&contested); err != nil {
		return false, err
	}
	if contested {
		return false, s.Unlock(ctx)
	}
	return true, nil
}

// Unlock frees the lock at once, where Close would leave that to a backend on its way out.
func (s *Session) Unlock(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, unlock)
	return err
}
