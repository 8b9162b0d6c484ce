package report

import (
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
)

// note is an item of a list: what was found, what to do, and perhaps a query for that.
type note struct{ Message, Hint, Query string }

func noteOf(sweep store.Sweep, warning store.Warning) note {
	n := note{Message: strings.TrimSuffix(warning.Message, ".") + "."}
	n.Hint, n.Query, _ = strings.Cut(warning.Hint, "\n")
	if warning.Subjects != "" && (sweep.IsListing() || len(sweep.Subjects) > 1 || len(sweep.Subjects) == 1 && warning.Subjects != sweep.Subjects[0].Name) {
		n.Message = warning.Subjects + ": " + n.Message
	}
	return n
}

func warnings(sweep store.Sweep) (notes []note) {
	for _, warning := range sweep.Warnings {
		notes = append(notes, noteOf(sweep, warning))
	}
	return notes
}

// warningGroup is the warnings that have one concern.
type warningGroup struct {
	heading string
	notes   []note
}

// groupWarnings keeps them together for generated rows, which have no real build.
func groupWarnings(sweep store.Sweep) (ofRealBuild, others warningGroup) {
	if !sweep.IsRehearsal() {
		return ofRealBuild, warningGroup{"Warnings", warnings(sweep)}
	}
	ofRealBuild.heading, others.heading = "Warnings about the real build", "Warnings about the rehearsal"
	for _, warning := range sweep.Warnings {
		if warning.IsOfRealBuild {
			ofRealBuild.notes = append(ofRealBuild.notes, noteOf(sweep, warning))
		} else {
			others.notes = append(others.notes, noteOf(sweep, warning))
		}
	}
	return ofRealBuild, others
}

func (g warningGroup) withoutHints() warningGroup {
	short := warningGroup{heading: g.heading}
	for _, n := range g.notes {
		if n.Hint = ""; n.Query != "" {
			n.Hint = "To check:"
		}
		short.notes = append(short.notes, n)
	}
	return short
}

func (g warningGroup) text() string {
	if len(g.notes) == 0 {
		return ""
	}
	return g.heading + "\n" + list(g.notes)
}
