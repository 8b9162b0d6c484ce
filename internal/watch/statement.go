package watch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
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
	// tables are those that it was seen to build on, indexes what they had at that moment, and built the ones that it
	// worked on. table names the first.
	table                   string
	tables, built           []uint32
	indexes                 []index
	isAsScripted, wasCutOff bool
	estimator               *estimator
	waiting                 *wait
	waitedOver              float64 // in the waits that have ended
	blocked                 int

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
	// The index of a partition may be one of many that REINDEX goes through.
	return s.kind == "CREATE INDEX" ||
		s.kind == "REINDEX INDEX" && !slices.ContainsFunc(s.indexes, func(own index) bool { return own.IsOfPartition })
}

func (s *statement) note(ctx context.Context, server *server, now reading) error {
	s.last = now
	if !now.WaitsForLock && !now.IsHidden {
		s.endWait()
	} else if s.waiting != nil {
		s.waiting.Seconds = now.At.Sub(*s.waiting.Since).Seconds()
	}
	if now.IndexOID != 0 && !slices.Contains(s.built, now.IndexOID) {
		s.built = append(s.built, now.IndexOID)
	}
	if now.TableOID != 0 && !slices.Contains(s.tables, now.TableOID) && (now.IsBuild || s.table == "") {
		if err := s.noteTable(ctx, server, now); err != nil {
			return err
		}
	}
	// A wait is no work, but the last ones say that none is left.
	if !now.IsBuild || now.IsHidden || now.WaitsForLock && stageNamed(now.Phase) != finishing {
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

func (s *statement) noteTable(ctx context.Context, server *server, now reading) error {
	indexes, err := server.indexes(ctx, now, now.TableOID)
	if err != nil {
		return err
	}
	if now.IsBuild {
		s.tables, s.indexes = append(s.tables, now.TableOID), append(s.indexes, indexes...)
	}
	for _, own := range indexes {
		if s.table = cmp.Or(s.table, own.Table); own.OID == now.IndexOID {
			s.method = cmp.Or(own.Method, s.method)
		}
	}
	s.table = cmp.Or(s.table, "a table in database "+now.Database)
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
	IsAsScripted bool `json:"is_as_scripted"`
	// These two tell whether it built on the sweep's own table.
	TableOID        uint32    `json:"table_oid"`
	ServerStartedAt time.Time `json:"server_started_at"`
	// IsValid is nil unless it was seen to build, in a database that the role may enter.
	IsValid *bool `json:"is_valid"`

	IsBuild, IsInPlan, WasHidden bool `json:"-"`
	// Invalid are the indexes that it has left so.
	Invalid []string `json:"-"`
}

var leftover = regexp.MustCompile(`_cc(new|old)\d*"?$`)

func (s *statement) outcome(ctx context.Context, server *server) (Outcome, error) {
	outcome := Outcome{PID: s.last.PID, Subject: s.subject(), StartedAt: s.last.Start, Seconds: s.seconds, WaitedSeconds: s.waited(),
		WasSeenWhole: s.firstSeconds < justBegun && !s.wasCutOff, IsAsScripted: s.isAsScripted, ServerStartedAt: s.last.ServerStart,
		IsBuild: len(s.tables) > 0, IsInPlan: s.forecast != nil, WasHidden: s.last.IsHidden}
	if s.forecast != nil {
		outcome.ForecastSeconds = s.forecast.Seconds
	}
	if !outcome.IsBuild {
		return outcome, nil
	}
	outcome.TableOID = s.tables[0]
	var after []index
	for _, table := range s.tables {
		indexes, err := server.indexes(ctx, s.last, table)
		if len(indexes) == 0 {
			return outcome, err
		}
		after = append(after, indexes...)
	}
	made := s.madeOf(after, server.credited)
	// REINDEX CONCURRENTLY swaps its indexes before its last waits, and may have been first seen then.
	hasBuilt := len(made) > 0 || strings.HasPrefix(s.last.Phase, "waiting for readers")
	if len(made) > 0 && s.buildsOne() && s.last.PartitionsTotal == 0 {
		server.credited = append(server.credited, made[0].File)
		if s.forecast == nil {
			outcome.Subject = made[0].Name
		}
	}
	for _, own := range after {
		isLeftover := leftover.MatchString(own.Name) && s.last.Command == "REINDEX CONCURRENTLY" && (!hasBuilt || !s.had(own))
		if own.OID != 0 && !own.IsValid && !own.IsBusy && (isLeftover || slices.Contains(s.built, own.OID)) && !slices.Contains(outcome.Invalid, own.Name) {
			outcome.Invalid = append(outcome.Invalid, own.Name)
		}
	}
	outcome.IsValid = new(hasBuilt && outcome.Invalid == nil)
	return outcome, nil
}

func (s *statement) had(own index) bool {
	return slices.ContainsFunc(s.indexes, func(old index) bool { return old.File == own.File && old.IsValid == own.IsValid })
}

// madeOf picks the valid indexes that are the statement's work. A build that is not concurrent shows no index, and leaves
// a new file or nothing. Another session's may be on the same table.
func (s *statement) madeOf(indexes []index, credited []uint32) []index {
	return slices.DeleteFunc(slices.Clone(indexes), func(own index) bool {
		isAnothers := s.kind == "CREATE INDEX" && s.last.PartitionsTotal == 0 && len(s.built) > 0 && !slices.Contains(s.built, own.OID)
		return !own.IsValid || s.had(own) || isAnothers || slices.Contains(credited, own.File)
	})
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
