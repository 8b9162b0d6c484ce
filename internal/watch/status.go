package watch

import (
	"strings"
	"time"
)

// Status is how one statement stands. What is not known is nil.
type Status struct {
	PID     int32    `json:"pid"`
	Subject string   `json:"subject"`
	Phase   *string  `json:"phase"`
	Percent *int     `json:"phase_percent"`
	Seconds *float64 `json:"seconds"`
	// The time left is not known while it waits. That of its work is.
	SecondsLeft     *float64 `json:"seconds_left"`
	LowSecondsLeft  *float64 `json:"low_seconds_left"`
	HighSecondsLeft *float64 `json:"high_seconds_left"`
	WorkSecondsLeft *float64 `json:"work_seconds_left"`
	ForecastSeconds *float64 `json:"forecast_seconds"`

	WaitsFor          []int32       `json:"waits_for"`
	WaitsSince        *time.Time    `json:"waits_since"`
	Blockers          []Transaction `json:"blockers"`
	BlockedSessions   int           `json:"blocked_sessions"`
	ReplicaLagSeconds *float64      `json:"replica_lag_seconds"`

	// Line is its place among the Lines of a sweep's script that take time, from 1. Those still to come take SecondsAfter.
	Line         *int     `json:"line"`
	Lines        *int     `json:"lines"`
	SecondsAfter *float64 `json:"seconds_after"`
	// Note says what cannot be known, and why.
	Note *string `json:"note"`
}

// span is a time with its range.
type span struct{ seconds, low, high float64 }

func (w *Watch) statusOf(s *statement, lag *float64) Status {
	status := Status{PID: s.last.PID, Subject: s.subject(), WaitsFor: []int32{}, Blockers: []Transaction{},
		BlockedSessions: s.blocked, ReplicaLagSeconds: lag}
	if !s.last.IsHidden {
		status.Seconds = new(s.last.seconds())
	}
	if phase := strings.TrimPrefix(s.last.Phase, "building index: "); phase != "" {
		status.Phase = &phase
	}
	if _, done := stageOf(s.last); done >= 0 && s.waiting == nil {
		status.Percent = new(int(100 * done))
	}
	left, note := s.timeLeft()
	if note != "" {
		status.Note = &note
	}
	if left != nil {
		status.WorkSecondsLeft = &left.seconds
	}
	if s.waiting != nil {
		status.WaitsSince, status.Blockers = s.waiting.Since, s.waiting.Blockers
		for _, blocker := range s.waiting.Blockers {
			status.WaitsFor = append(status.WaitsFor, blocker.PID)
		}
	} else if left != nil {
		status.SecondsLeft, status.LowSecondsLeft, status.HighSecondsLeft = &left.seconds, &left.low, &left.high
	}
	if s.forecast != nil {
		status.ForecastSeconds, status.Line, status.Lines, status.SecondsAfter = s.forecast.Seconds, new(s.line+1), new(len(w.Plan)), w.secondsAfter(s.line)
	}
	return status
}

// secondsAfter is nil if one of those lines has no time.
func (w *Watch) secondsAfter(line int) *float64 {
	var sum float64
	for later := line + 1; later < len(w.Plan); later++ {
		if w.isTaken[later] {
			continue
		} else if w.Plan[later].Seconds == nil {
			return nil
		}
		sum += *w.Plan[later].Seconds
	}
	return &sum
}

func (s *statement) timeLeft() (left *span, note string) {
	work := s.last.seconds() - s.waited()
	switch {
	case s.last.IsHidden:
		return nil, "The role cannot see this build. For that it needs: GRANT pg_read_all_stats TO the role."
	case s.estimator != nil && s.buildsOne():
		return s.estimator.timeLeft(work)
	case s.forecast != nil && s.forecast.Seconds != nil:
		return byTheClock(*s.forecast, work)
	case s.buildsOne():
		return nil, ""
	case s.last.IsBuild:
		return nil, "It may do more than this build, which only a sweep of it can tell."
	case s.last.HasProgress:
		return nil, "Its indexes come after the table, and only a sweep of it can tell how long they take."
	}
	return nil, "PostgreSQL shows no progress of this statement, so only a sweep of it can tell its end."
}

// byTheClock is for a statement that shows no progress. Past its forecast, it is taken to end within the range.
func byTheClock(forecast Line, work float64) (*span, string) {
	seconds, low, high := *forecast.Seconds, *forecast.LowSeconds, *forecast.HighSeconds
	if work >= high {
		return nil, "It has outlasted the range of its forecast, and shows no progress to go by."
	}
	return &span{max(seconds, (work+min(high, work+high-seconds))/2) - work, max(0, low-work), high - work}, ""
}
