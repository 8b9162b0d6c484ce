package report

import (
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
)

// brevity is how much a document leaves out. From forScreen on, each gives up more than the one before.
type brevity int

const (
	forPage brevity = iota
	withDetails
	forScreen
	withoutRehearsalHints
	withoutRehearsalWarnings
	// withoutHints also has only the start of each reason.
	withoutHints
)

// isShort reports whether the report leaves to --details what is not its answer.
func (w writer) isShort() bool { return w.brevity >= forScreen && !timesAreTheAnswer(w.Sweep) }

// isBrief reports whether that answer is for one index, and so has briefLines.
func (w writer) isBrief() bool {
	return w.isShort() && len(w.Subjects) == 1 && len(w.Statements) == 0 && w.Schedule == nil && !hasDefinitions(w.Sweep)
}

const briefLines = 14

// Text is the report for a terminal. Without details it gives up what it must to fit a screen, and last of all the
// script, unless that is of a single build.
func Text(sweep store.Sweep, details bool) string {
	if details {
		return writer{Sweep: sweep, brevity: withDetails}.document().text(true)
	}
	first, last := forScreen, withoutHints
	// Their tables take the room, however long they are.
	if len(sweep.Statements) > 0 || sweep.Schedule != nil || hasDefinitions(sweep) {
		first, last = withoutRehearsalWarnings, withoutRehearsalWarnings
	}
	var d Document
	for _, hidesScript := range []bool{false, true} {
		for level := first; level <= last; level++ {
			w := writer{sweep, level, hidesScript}
			lines := 20 + 10*len(sweep.Subjects)
			if w.isBrief() {
				lines = briefLines
			}
			if d = w.document(); sweep.Total == nil || hasGeneratedRows(sweep) || d.fits(lines) {
				return d.text(false)
			}
		}
		if len(sweep.Subjects) == 1 && sweep.Total.BlocksBriefly == "nothing" {
			break
		}
	}
	return d.text(false)
}

// fits does not count what a flag has asked for.
func (d Document) fits(lines int) bool {
	d.Sections = slices.DeleteFunc(slices.Clone(d.Sections), func(s section) bool { return s.ID == "gate" || s.ID == "forecast" })
	return strings.Count(d.text(false), "\n") <= lines
}
