package watch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"
)

// statement is one that is being followed.
type statement struct {
	// kind is its command, if that is one which may build or rewrite. method is that of its index, if known.
	kind, method string
	// line is its place in the plan, or -1.
	line     int
	forecast *Line

	last         reading
	firstSeconds float64
	// indexes are those that its table had when it was first seen, and built those that it was seen to work on.
	table      string
	tableOID   uint32
	indexes    []index
	built      []uint32
	estimator  *estimator
	waiting    *wait
	waitedOver float64 // in the waits that have ended
	blocked    int

	isOver  bool
	seconds *float64
}

func (s *statement) waited() float64 {
	if s.waiting == nil {
		return s.waitedOver
	}
	return s.waitedOver + s.waiting.Seconds
}

func (s *statement) endWait() { s.waitedOver, s.waiting = s.waited(), nil }

func (s *statement) noteWait(queue []wait) {
	s.blocked = behind(queue, s.last.PID)
	at := slices.IndexFunc(queue, func(w wait) bool { return w.PID == s.last.PID && w.Since != nil })
	if at < 0 || s.waiting != nil && !s.waiting.Since.Equal(*queue[at].Since) {
		s.endWait()
	}
	if at >= 0 {
		s.waiting = &queue[at]
	}
}

// buildsOne says that the progress view has all of the statement's work.
func (s *statement) buildsOne() bool {
	if s.forecast != nil && s.forecast.Seconds != nil && len(s.forecast.Phases) > 0 {
		return true
	}
	return s.kind == "CREATE INDEX" || s.kind == "REINDEX INDEX"
}

func (s *statement) note(ctx context.Context, server *server, now reading) (err error) {
	s.last = now
	if !now.WaitsForLock && !now.IsHidden {
		s.endWait()
	}
	if now.IndexOID != 0 && !slices.Contains(s.built, now.IndexOID) {
		s.built = append(s.built, now.IndexOID)
	}
	if s.tableOID == 0 && now.IsBuild && now.TableOID != 0 || s.table == "" && now.TableOID != 0 {
		if s.indexes, err = server.indexes(ctx, now, now.TableOID); err != nil {
			return err
		}
		s.table = "a table in database " + now.Database
		if now.IsBuild {
			s.tableOID = now.TableOID
		}
		for _, own := range s.indexes {
			if s.table = own.Table; own.OID == now.IndexOID {
				s.method = cmp.Or(own.Method, s.method)
			}
		}
	}
	if !now.IsBuild || now.IsHidden || now.WaitsForLock {
		return nil
	}
	if s.estimator == nil {
		s.estimator = &estimator{method: cmp.Or(s.method, "btree")}
		if s.buildsOne() {
			s.estimator.forecast = s.forecast
		}
	}
	s.estimator.note(now, now.seconds()-s.waited())
	return nil
}

// end notes when the statement ended, by what its session does now. Nobody knows that after a look has failed.
func (s *statement) end(now reading, isUnseen bool) {
	if s.isOver {
		return
	}
	s.isOver = true
	s.endWait()
	switch {
	case s.last.Start == nil:
	case now.identity() == s.last.identity() && !now.IsActive && now.StateChange != nil:
		s.seconds = new(now.StateChange.Sub(*s.last.Start).Seconds())
	case !isUnseen:
		s.seconds = new(s.last.seconds() + lookInterval.Seconds()/2)
	}
}

// Outcome is how a statement ended.
type Outcome struct {
	PID       int32      `json:"pid"`
	Subject   string     `json:"subject"`
	StartedAt *time.Time `json:"started_at"`
	// Seconds is nil if its end was not seen.
	Seconds         *float64 `json:"seconds"`
	WaitedSeconds   float64  `json:"waited_seconds"`
	ForecastSeconds *float64 `json:"forecast_seconds"`
	// WasSeenWhole says that it can have had no wait before it was first seen.
	WasSeenWhole bool `json:"was_seen_whole"`
	// IsValid is nil unless it was seen to build, in a database that the role may enter.
	IsValid *bool `json:"is_valid"`

	IsBuild, IsInPlan, WasHidden bool `json:"-"`
	// Invalid are the indexes that it has left so.
	Invalid []string `json:"-"`
}

var leftover = regexp.MustCompile(`_cc(new|old)\d*"?$`)

func (s *statement) outcome(ctx context.Context, server *server) (Outcome, error) {
	outcome := Outcome{PID: s.last.PID, Subject: s.subject(), StartedAt: s.last.Start, Seconds: s.seconds, WaitedSeconds: s.waited(),
		WasSeenWhole: s.firstSeconds < 2, IsBuild: s.tableOID != 0, IsInPlan: s.forecast != nil, WasHidden: s.last.IsHidden}
	if s.forecast != nil {
		outcome.ForecastSeconds = s.forecast.Seconds
	}
	if !outcome.IsBuild {
		return outcome, nil
	}
	after, err := server.indexes(ctx, s.last, s.tableOID)
	if len(after) == 0 {
		return outcome, err
	}
	// A build that is not concurrent shows no index, and leaves a new file or nothing.
	var hasBuilt bool
	for _, own := range after {
		wasThere := slices.ContainsFunc(s.indexes, func(old index) bool { return old.File == own.File && old.IsValid == own.IsValid })
		if own.OID != 0 && !own.IsValid && !own.IsBusy && (slices.Contains(s.built, own.OID) || !wasThere && leftover.MatchString(own.Name)) {
			outcome.Invalid = append(outcome.Invalid, own.Name)
		} else if own.IsValid && (!wasThere || slices.Contains(s.built, own.OID) && s.last.Command == "REINDEX CONCURRENTLY") {
			hasBuilt = true
			if s.forecast == nil && s.buildsOne() && s.last.PartitionsTotal == 0 {
				outcome.Subject = own.Name
			}
		}
	}
	outcome.IsValid = new(hasBuilt && outcome.Invalid == nil)
	return outcome, nil
}

func (s *statement) command() string {
	if s.kind == "" || s.kind == "CREATE INDEX" {
		return cmp.Or(s.last.Command, s.kind, "A statement")
	}
	return s.kind
}

func (s *statement) subject() string {
	switch {
	case s.forecast != nil:
		return s.forecast.Subject
	case s.table != "":
		return s.command() + " on " + s.table
	}
	return s.command()
}
