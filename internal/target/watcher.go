package target

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
)

const (
	watchInterval = 100 * time.Millisecond
	// waitInterval applies while a build waits for a transaction, and bounds the error in that time.
	waitInterval = 25 * time.Millisecond
)

// ErrSilent means that a session's backend is gone or waits for us while we wait for it, or that
// the target no longer answers: a connection was dropped without a word.
var ErrSilent = errors.New("the connection to the target went silent")

// Observations are what a Watcher saw of one build.
type Observations struct {
	Overlapped    bool `json:"overlapped"`
	WaitedForLock bool `json:"waited_for_lock"`
	// WaitedSeconds is how long it waited for other transactions, and Blocker names the last of them.
	WaitedSeconds float64 `json:"waited_seconds"`
	Blocker       string  `json:"blocker,omitempty"`
	// Phases has the seconds in each phase of pg_stat_progress_create_index, as often as it was sampled.
	Phases map[string]float64 `json:"phases"`
	// FrozenSeconds is how long this process stood still.
	FrozenSeconds float64 `json:"frozen_seconds"`
}

// Watcher looks at a session's backend and its tables from a second connection, which lasts from
// step to step.
type Watcher struct {
	target Target
	// using is held while own is in use.
	using sync.Mutex
	own   *Session

	mu       sync.Mutex
	phase    string
	blocker  string
	observed *Observations
}

// NewWatcher connects to the target.
func NewWatcher(ctx context.Context, target Target) (*Watcher, error) {
	own, err := target.Open(ctx, 0)
	return &Watcher{target: target, own: own}, err
}

// Close ends the watcher's connection. It must not be in use.
func (w *Watcher) Close() {
	if w.own != nil {
		w.own.Close()
		w.own = nil
	}
}

// Activity says what the watched build is doing and for whom it waits. Either may be empty.
func (w *Watcher) Activity() (phase, blocker string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.phase, w.blocker
}

// Observe returns what was seen while build ran.
func (w *Watcher) Observe(build func()) Observations {
	var observed Observations
	w.record(&observed)
	done := make(chan struct{})
	frozen := make(chan time.Duration)
	go func() { frozen <- timeFrozen(done) }()
	build()
	close(done)
	w.record(nil)
	observed.FrozenSeconds = (<-frozen).Seconds()
	return observed
}

func (w *Watcher) record(into *Observations) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observed, w.phase, w.blocker = into, "", ""
}

func timeFrozen(done <-chan struct{}) (frozen time.Duration) {
	for over := false; !over; {
		before := time.Now()
		select {
		case <-done:
			over = true
		case <-time.After(watchInterval):
		}
		if gap := time.Since(before); gap > time.Second {
			frozen += gap
		}
	}
	return frozen
}

type sample struct {
	// WaitsFor is the type of the backend's wait event, and "Client" too if it is gone.
	WaitsFor string
	// Position changes whenever the backend hears from its client.
	Position   string
	Phase      string
	Percent    *int
	OtherBuild bool
	wait       wait
}

// wait is a backend's wait for another transaction, if it has a blocker.
type wait struct {
	blocker string
	since   time.Time
	seconds float64
}

const waitQuery = `
SELECT concat('process ', blocker, ' of role ' || (SELECT usesysid::regrole FROM pg_stat_get_activity(blocker))),
       waitstart, extract(epoch FROM clock_timestamp() - waitstart)::float8
FROM pg_lock_status() lock, unnest((pg_blocking_pids($1))[:1]) blocker
WHERE pid = $1 AND waitstart IS NOT NULL AND locktype IN ('virtualxid', 'transactionid', 'relation')`

const sampleQuery = `
SELECT CASE WHEN a.pid IS NULL THEN 'Client' ELSE coalesce(a.wait_event_type, '') END,
       concat(a.state_change, c.bytes_processed), coalesce(i.phase, ''),
       CASE WHEN i.phase LIKE '%scanning%' OR i.tuples_total = 0 THEN 100 * i.blocks_done / nullif(i.blocks_total, 0)
            WHEN i.phase NOT LIKE '%sorting%' THEN 100 * i.tuples_done / nullif(i.tuples_total, 0) END::int,
       EXISTS (SELECT FROM pg_stat_progress_create_index other WHERE other.pid <> $1)
FROM (SELECT) one LEFT JOIN pg_stat_get_activity($1) a ON true
LEFT JOIN pg_stat_progress_create_index i ON i.pid = $1 LEFT JOIN pg_stat_progress_copy c ON c.pid = $1`

// Watch samples the session until ctx ends, or returns ErrSilent.
func (w *Watcher) Watch(ctx context.Context, session *Session) error {
	var last sample
	sampled, moved := time.Now(), time.Now()
	for {
		interval := watchInterval
		if last.wait.blocker != "" {
			interval = waitInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		// Losing this connection alone is no reason to give up a build of hours.
		worker, isWaiting := session.atWork()
		now, err := w.sample(ctx, worker.pid)
		if err == nil {
			w.note(now, last, time.Since(sampled))
			if now.WaitsFor != "Client" || now.Position != last.Position || isWaiting {
				moved = time.Now()
			}
			last, sampled = now, time.Now()
		}
		if time.Since(moved) > connect.Timeout+time.Second && ctx.Err() == nil {
			return ErrSilent
		}
	}
}

func (w *Watcher) sample(ctx context.Context, pid uint32) (s sample, err error) {
	err = w.use(ctx, func() error {
		// Cancelling a query would cost the connection, and steps end all the time.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connect.Timeout/2)
		defer cancel()
		err := w.own.conn.QueryRow(ctx, sampleQuery, pgx.QueryExecModeCacheStatement, int32(pid)).
			Scan(&s.WaitsFor, &s.Position, &s.Phase, &s.Percent, &s.OtherBuild)
		if err == nil && s.WaitsFor == "Lock" {
			err = w.own.conn.QueryRow(ctx, waitQuery, pgx.QueryExecModeCacheStatement, int32(pid)).
				Scan(&s.wait.blocker, &s.wait.since, &s.wait.seconds)
		}
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
	return s, err
}

// Look runs queries that are safe to repeat. Here they take a third of the time that they would in
// a step's new session, whose caches are cold.
func (w *Watcher) Look(ctx context.Context, queries func(context.Context, *pgx.Conn) error) (err error) {
	run := func() error {
		ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
		defer cancel()
		return queries(ctx, w.own.conn)
	}
	// The connection may have died unnoticed since its last use.
	if err = w.use(ctx, run); err != nil && ctx.Err() == nil {
		err = w.use(ctx, run)
	}
	return err
}

// use connects if need be, and hangs up after any error.
func (w *Watcher) use(ctx context.Context, call func() error) (err error) {
	w.using.Lock()
	defer w.using.Unlock()
	if w.own == nil {
		if w.own, err = w.target.Open(ctx, 0); err != nil {
			return err
		}
	}
	if err = call(); err != nil {
		w.Close()
	}
	return err
}

func (w *Watcher) note(now, last sample, elapsed time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.observed == nil {
		return
	}
	w.observed.Overlapped = w.observed.Overlapped || now.OtherBuild
	w.observed.WaitedForLock = w.observed.WaitedForLock || (now.WaitsFor == "Lock" && last.WaitsFor == "Lock")
	w.phase = strings.TrimPrefix(now.Phase, "building index: ")
	if w.blocker = now.wait.blocker; w.blocker != "" {
		w.observed.Blocker = w.blocker
		w.observed.WaitedSeconds += now.wait.seconds
		if now.wait.since.Equal(last.wait.since) {
			w.observed.WaitedSeconds -= last.wait.seconds
		}
	}
	if w.phase == "" || w.blocker != "" {
		return
	}
	if w.observed.Phases == nil {
		w.observed.Phases = map[string]float64{}
	}
	w.observed.Phases[w.phase] = math.Round((w.observed.Phases[w.phase]+elapsed.Seconds())*1000) / 1000
	if now.Percent != nil {
		w.phase += fmt.Sprintf(" %d%%", min(100, *now.Percent))
	}
}
