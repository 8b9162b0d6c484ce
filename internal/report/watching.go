package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/pgdyno/pgdyno/internal/text"
	"github.com/pgdyno/pgdyno/internal/watch"
)

// Watched is one thing that pgdyno watch has to say. A pipe gets it again only when its Gist changes.
type Watched struct {
	Heading   string
	Sentences []string
	Gist      string
}

// Watching has one for each statement, or says why there is none.
func Watching(view watch.View) (all []Watched) {
	switch {
	case view.Problem != "":
		return []Watched{{"The server does not answer", []string{view.Problem + ".", "Trying again."}, "problem"}}
	case view.IsWaitingToStart:
		waiting := Watched{Heading: "Waiting for a build to start", Gist: "waiting"}
		if len(view.OldTransactions) > 0 {
			waiting.Sentences = []string{"A concurrent build would wait for " + transactions(view.OldTransactions) + "."}
		}
		for _, old := range view.OldTransactions {
			waiting.Gist += fmt.Sprint(" ", old.PID)
		}
		return []Watched{waiting}
	}
	for _, status := range view.Statements {
		all = append(all, watched(status))
	}
	return all
}

func watched(s watch.Status) Watched {
	w := Watched{Heading: fmt.Sprintf("%s (process %d)", s.Subject, s.PID)}
	if s.Line != nil && *s.Lines > 1 {
		w.Heading = fmt.Sprintf("%s (%d of %d, process %d)", s.Subject, *s.Line, *s.Lines, s.PID)
	}
	say := func(format string, values ...any) { w.Sentences = append(w.Sentences, fmt.Sprintf(format, values...)) }
	var tenths int
	if s.Seconds != nil {
		var phase string
		if s.Phase != nil && s.Percent != nil {
			phase, tenths = fmt.Sprintf("%s, %d%%; ", *s.Phase, *s.Percent), *s.Percent/10
		} else if s.Phase != nil {
			phase = *s.Phase + "; "
		}
		say("%s%s so far%s.", phase, clock(*s.Seconds), timeLeft(s))
	}
	if s.WaitsSince != nil {
		say("It has waited since %s for %s.", s.WaitsSince.Local().Format(time.TimeOnly), transactions(s.Blockers))
	}
	if s.BlockedSessions > 0 {
		say("Waiting behind it: %s.", plural(s.BlockedSessions, "session"))
	}
	isLagging := s.ReplicaLagSeconds != nil && *s.ReplicaLagSeconds >= 1
	if s.ReplicaLagSeconds != nil {
		say("Replicas lag by %s.", clock(*s.ReplicaLagSeconds))
	}
	if s.SecondsAfter != nil && *s.SecondsAfter > 0 {
		say("The statements to come take about %s, one after another.", text.Span(*s.SecondsAfter))
	}
	if s.Note != nil {
		say("%s", *s.Note)
	}
	w.Gist = fmt.Sprint(w.Heading, text.Maybe(s.Phase, strings.TrimSpace), tenths, s.WaitsFor, s.BlockedSessions, isLagging,
		s.SecondsLeft == nil, text.Maybe(s.Note, strings.TrimSpace))
	return w
}

func clock(seconds float64) string {
	return text.Duration(time.Duration(seconds * float64(time.Second)))
}

func timeLeft(s watch.Status) string {
	switch {
	case s.SecondsLeft != nil && *s.HighSecondsLeft < 1:
		return ", and about to end"
	case s.SecondsLeft != nil:
		return ", and about " + text.Estimate(*s.SecondsLeft, *s.LowSecondsLeft, *s.HighSecondsLeft) + " left"
	case s.WorkSecondsLeft != nil:
		return ", and about " + clock(*s.WorkSecondsLeft) + " of work after the wait"
	}
	return ""
}

func transactions(all []watch.Transaction) string {
	var names []string
	for _, t := range all {
		name := fmt.Sprint("process ", t.PID)
		if t.PID == 0 {
			name = "a prepared transaction"
		}
		var details []string
		for _, detail := range []string{t.Role, t.State} {
			if detail != "" && detail != "prepared" {
				details = append(details, detail)
			}
		}
		if t.OpenSeconds != nil {
			details = append(details, "open for "+clock(*t.OpenSeconds))
		}
		if details != nil {
			name += " (" + strings.Join(details, ", ") + ")"
		}
		names = append(names, name)
	}
	return someOf(names, 5)
}

// Outcome says how a statement ended.
func Outcome(o watch.Outcome) string {
	words := o.Subject + " has ended"
	if o.IsValid != nil && *o.IsValid {
		words = o.Subject + " is built"
	} else if o.IsValid != nil {
		words = o.Subject + " has FAILED"
	}
	if o.Seconds != nil {
		words += ", after " + text.Span(*o.Seconds)
	}
	words += waitAndForecast(o.WaitedSeconds, o.ForecastSeconds)
	if len(o.Invalid) > 0 {
		words += ". It has left " + strings.Join(o.Invalid, ", ") + " invalid"
	}
	return words + "."
}
