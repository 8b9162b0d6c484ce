package report

import (
	"fmt"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// Statuses is a table with a line for each sweep.
func Statuses(sweeps []store.Status) string {
	rows := [][]string{{"NAME", "TARGET", "STATE", "TRIALS", ""}}
	for _, s := range sweeps {
		rows = append(rows, []string{s.Name, s.Target, s.State, trials(s), activity(s)})
	}
	return text.Table("", "lllrl", rows)
}

// Progress is one line on where a sweep stands.
func Progress(s store.Status) string {
	doing := activity(s)
	if !s.Active() || doing == "" {
		doing = strings.TrimSuffix(s.State+"; "+doing, "; ")
	}
	return text.Clean(fmt.Sprintf("%s [%s] %s", s.Name, trials(s), doing))
}

func trials(s store.Status) string {
	planned := text.Maybe(s.TrialsPlanned, text.Count)
	if s.Adaptive && s.Active() && s.TrialsPlanned != nil {
		planned = "≤" + planned
	}
	return text.Count(s.TrialsDone) + "/" + planned
}

func activity(s store.Status) string {
	var parts []string
	if s.Step != "" {
		parts = append(parts, strings.TrimSuffix(s.Step+", "+s.Phase, ", "))
	}
	if s.WaitingFor == "no runner" {
		parts = append(parts, "no runner (start one with pgdyno work)")
	} else if s.WaitingFor != "" {
		parts = append(parts, "waiting for "+s.WaitingFor)
	}
	if s.TimeLeft != nil && s.Adaptive {
		parts = append(parts, "up to "+text.Duration(*s.TimeLeft)+" left")
	} else if s.TimeLeft != nil {
		parts = append(parts, "about "+text.Duration(*s.TimeLeft)+" left")
	}
	if s.Error != "" {
		parts = append(parts, s.Error)
	}
	return strings.Join(parts, "; ")
}
