// Package watch follows the index builds and rewrites on a real server, and tells how long they have left. It only
// reads, in short statements that lock no table, and no other session's query text leaves the server. It knows nothing
// of the store.
package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

const (
	lookInterval   = 250 * time.Millisecond
	looksPerSecond = int(time.Second / lookInterval)
	// A script may pause for so long between two statements, as make does.
	longestPause = 3 * time.Second
)

// Line is a statement of a sweep's script that takes time.
type Line struct {
	Subject string `json:"subject"`
	Table   string `json:"table_name"`
	// Index is the one that it builds, which IsNew unless it is rebuilt.
	Index string `json:"index_name"`
	IsNew bool   `json:"is_new"`
	// Texts are those by which the statement is known on the server.
	Texts        []string `json:"texts"`
	IsConcurrent bool     `json:"is_concurrent"`
	Seconds      *float64 `json:"seconds"`
	LowSeconds   *float64 `json:"low_seconds"`
	HighSeconds  *float64 `json:"high_seconds"`
	// Phases are there if it builds one index.
	Phases []PhaseShare `json:"phases"`
	// A graph that outgrows its memory gets through RowsBefore of the rows in TimeBefore of its time.
	RowsBefore *float64 `json:"rows_before"`
	TimeBefore *float64 `json:"time_before"`
}

// PhaseShare is the share of a build's time that goes to a phase of the trace, or of the progress view.
type PhaseShare struct {
	Phase string  `json:"phase"`
	Share float64 `json:"share"`
}

// View is how things stand.
type View struct {
	Statements []Status
	// OldTransactions are those that a concurrent build would wait for, while none has begun.
	OldTransactions []Transaction
	// IsWaitingToStart says that no statement has been seen yet.
	IsWaitingToStart bool
	// Problem says why the server cannot be seen just now.
	Problem string
}

// Watch is one run of pgdyno watch.
type Watch struct {
	Open func(context.Context) (*target.Session, error)
	// Plan is empty without a sweep.
	Plan []Line
	// Show is called each second, and Ended for each statement.
	Show  func(View)
	Ended func(Outcome)

	server   server
	followed []*statement
	// passedOver are the long statements that are neither a build, nor a rewrite, nor in the plan.
	passedOver []identity
	// isTaken has the lines of the plan that a statement was seen for.
	isTaken []bool
	// hasStarted says that a statement has been seen: with a plan, one that is in it or that may be.
	hasStarted bool
	// sessions are those that have run a statement, and may go on with the next.
	sessions []int32
	lastBusy time.Time
	// wasCutOff says that a look has failed since the last one that did not.
	wasCutOff bool
}

// ErrBuiltAlready ends a watch that has nothing to wait for.
var ErrBuiltAlready = errors.New("all of the script's indexes are there already")

// Run waits for a statement to begin, and returns when all have ended.
func (w *Watch) Run(ctx context.Context) error {
	w.server.open, w.isTaken = w.Open, make([]bool, len(w.Plan))
	defer w.server.hangUp()
	if err := w.server.checkIsPrimary(ctx); err != nil {
		return err
	}
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	for looks := 0; ; looks++ {
		isShown := looks%looksPerSecond == 0
		if w.wasCutOff && !isShown {
			<-ticker.C
			continue
		}
		view, err := w.look(ctx, isShown)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrBuiltAlready) || isPermanent(err):
			return err
		case err != nil:
			w.server.hangUp()
			w.wasCutOff = true
			message, _ := hint.Split(err)
			view = View{Problem: connect.HidePasswords(message)}
		case w.isOver():
			return nil
		}
		if isShown {
			w.Show(view)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}

// Unseen counts the lines of the plan that no statement was seen for.
func (w *Watch) Unseen() int {
	return len(slices.DeleteFunc(slices.Clone(w.isTaken), func(is bool) bool { return is }))
}

// isPermanent says that the role may not look, may not log in, or has no such database.
func isPermanent(err error) bool {
	code := hint.Code(err)
	return code == pgerrcode.InsufficientPrivilege || code == pgerrcode.InvalidCatalogName || pgerrcode.IsInvalidAuthorizationSpecification(code)
}

func (w *Watch) isOver() bool {
	if !w.hasStarted || len(w.followed) > 0 {
		return false
	}
	return time.Since(w.lastBusy) > longestPause || len(w.Plan) > 0 && !slices.Contains(w.isTaken, false)
}

func (w *Watch) look(ctx context.Context, isShown bool) (view View, err error) {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	readings, err := w.server.readings(ctx, w.sessions, len(w.Plan) > 0)
	if err != nil {
		return view, err
	}
	if err := w.endStatements(ctx, readings); err != nil {
		return view, err
	}
	for _, now := range readings {
		if err := w.follow(ctx, now); err != nil {
			return view, err
		}
	}
	w.wasCutOff = false

	running := slices.DeleteFunc(slices.Clone(w.followed), func(s *statement) bool { return s.isOver })
	if len(running) > 0 && (isShown || slices.ContainsFunc(running, func(s *statement) bool { return s.last.WaitsForLock && s.waiting == nil })) {
		queue, err := w.server.queue(ctx)
		if err != nil {
			return view, err
		}
		for _, s := range running {
			s.noteWait(queue)
		}
	}
	if !isShown {
		return view, nil
	}
	if !w.hasStarted && len(running) == 0 {
		return w.beforeStart(ctx)
	}
	lag, err := w.server.replicaLag(ctx)
	for _, s := range running {
		view.Statements = append(view.Statements, w.statusOf(s, lag))
	}
	return view, err
}

func (w *Watch) beforeStart(ctx context.Context) (view View, err error) {
	view.IsWaitingToStart = true
	var tables, indexes []string
	isConcurrent := len(w.Plan) == 0
	for _, line := range w.Plan {
		tables, isConcurrent = append(tables, line.Table), isConcurrent || line.IsConcurrent
		if line.IsNew {
			indexes = append(indexes, line.Index)
		}
	}
	if len(indexes) > 0 && len(indexes) == len(tables) {
		if areThere, err := w.server.hasIndexes(ctx, tables, indexes); err != nil {
			return view, err
		} else if areThere {
			return view, ErrBuiltAlready
		}
	}
	if isConcurrent {
		view.OldTransactions, err = w.server.oldTransactions(ctx, tables)
	}
	return view, err
}

// follow takes in what one session is doing.
func (w *Watch) follow(ctx context.Context, now reading) error {
	// A pooled session goes on with short statements.
	if now.IsActive && now.seconds() > 1 && slices.Contains(w.sessions, now.PID) {
		w.lastBusy = time.Now()
	}
	if !now.isOfInterest() || slices.Contains(w.passedOver, now.identity()) {
		return nil
	}
	at := slices.IndexFunc(w.followed, func(s *statement) bool { return s.last.identity() == now.identity() })
	if at < 0 {
		begun, err := w.begin(ctx, now)
		if begun == nil {
			return err
		}
		at, w.followed = len(w.followed), append(w.followed, begun)
	}
	w.lastBusy = time.Now()
	w.followed[at].wasCutOff = w.followed[at].wasCutOff || w.wasCutOff
	return w.followed[at].note(ctx, &w.server, now)
}

func (w *Watch) begin(ctx context.Context, now reading) (*statement, error) {
	begun := &statement{line: -1, last: now, firstSeconds: now.seconds()}
	var matches []match
	var err error
	if begun.kind, begun.method, matches, err = w.server.identify(ctx, now, w.Plan); err != nil {
		return nil, err
	}
	if free := slices.IndexFunc(matches, func(m match) bool { return !w.isTaken[m.line] }); len(matches) > 0 {
		begun.line, begun.isAsScripted = matches[max(0, free)].line, matches[max(0, free)].isAsScripted
		begun.forecast, w.isTaken[begun.line] = &w.Plan[begun.line], true
	} else if begun.kind == "" && !now.HasProgress {
		const mostRemembered = 1000
		w.passedOver = append(w.passedOver[max(0, len(w.passedOver)-mostRemembered):], now.identity())
		return nil, nil
	}
	w.hasStarted = w.hasStarted || len(w.Plan) == 0 || begun.forecast != nil || now.IsHidden && !now.IsElsewhere
	if !slices.Contains(w.sessions, now.PID) {
		w.sessions = append(w.sessions, now.PID)
	}
	return begun, nil
}

// endStatements reports those that are over, once their transaction is too: only then can their index be seen.
func (w *Watch) endStatements(ctx context.Context, readings []reading) error {
	for _, s := range slices.Clone(w.followed) {
		var now reading
		if at := slices.IndexFunc(readings, func(r reading) bool { return r.PID == s.last.PID }); at >= 0 {
			now = readings[at]
		}
		if !s.isOver && now.isOfInterest() && now.identity() == s.last.identity() {
			continue
		}
		s.end(now, w.wasCutOff)
		if now.TransactionStart != nil && s.last.TransactionStart != nil && now.TransactionStart.Equal(*s.last.TransactionStart) {
			continue
		}
		outcome, err := s.outcome(ctx, &w.server)
		if err != nil {
			return err
		}
		w.followed = slices.DeleteFunc(w.followed, func(other *statement) bool { return other == s })
		w.lastBusy = time.Now()
		w.Ended(outcome)
	}
	return nil
}
