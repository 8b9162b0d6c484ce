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

// Text is the report for a terminal. Without details it gives up what it must to fit a screen.
func Text(sweep store.Sweep, details bool) string {
	if details {
		return writer{Sweep: sweep, brevity: withDetails}.document().text(true)
	}
	var shortest Document
	for _, w := range everShorter(sweep) {
		lines := 20 + 10*len(sweep.Subjects)
		if w.isBrief() {
			lines = briefLines
		}
		d := w.document()
		if sweep.Total == nil && !w.isBrief() || hasGeneratedRows(sweep) || d.fits(lines) {
			return d.text(false)
		}
		// No warning gives way in vain.
		if w.namedWarnings == 0 {
			shortest = d
		}
	}
	return shortest.text(false)
}

// everShorter are the writers to try. The script goes after the hints, unless it is of a single build. Last, one index's
// warnings about the real build shrink to their names.
func everShorter(sweep store.Sweep) (writers []writer) {
	levels := []brevity{forScreen, withoutRehearsalHints, withoutRehearsalWarnings, withoutHints}
	// Their tables take the room, however long they are.
	if len(sweep.Statements) > 0 || sweep.Schedule != nil || hasDefinitions(sweep) {
		levels = []brevity{withoutRehearsalWarnings}
	}
	for _, level := range levels {
		writers = append(writers, writer{Sweep: sweep, brevity: level})
	}
	if isSingleBuild := len(sweep.Subjects) == 1 && (sweep.Total == nil || sweep.Total.BlocksBriefly == "nothing"); !isSingleBuild {
		for _, level := range levels {
			writers = append(writers, writer{Sweep: sweep, brevity: level, hidesScript: true})
		}
	}
	if last := writers[len(writers)-1]; last.isBrief() {
		for range last.laterWarnings() {
			last.namedWarnings++
			writers = append(writers, last)
		}
	}
	return writers
}

// fits does not count what a flag has asked for.
func (d Document) fits(lines int) bool {
	d.Sections = slices.DeleteFunc(slices.Clone(d.Sections), func(s section) bool { return s.ID == "gate" || s.ID == "forecast" })
	return strings.Count(d.text(false), "\n") <= lines
}
