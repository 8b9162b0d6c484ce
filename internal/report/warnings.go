package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
)

func noteOf(sweep store.Sweep, warning store.Warning) note {
	n := note{Code: warning.Code, Message: strings.TrimSuffix(warning.Message, ".") + "."}
	n.Hint, n.Query, _ = strings.Cut(warning.Hint, "\n")
	if warning.Subjects != "" && (len(sweep.Indexes) > 0 || len(sweep.Subjects) > 1 || len(sweep.Subjects) == 1 && warning.Subjects != sweep.Subjects[0].Name) {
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

// groupWarnings keeps them together for generated rows, which have no real build.
func groupWarnings(sweep store.Sweep) (ofRealBuild, others []note) {
	isReal := !hasGeneratedRows(sweep)
	for _, warning := range sweep.Warnings {
		if warning.IsOfRealBuild && isReal {
			ofRealBuild = append(ofRealBuild, noteOf(sweep, warning))
		} else {
			others = append(others, noteOf(sweep, warning))
		}
	}
	return ofRealBuild, others
}

// leadingWarnings open a brief report.
func (w writer) leadingWarnings() (blocks []block) {
	if !w.isBrief() {
		return nil
	}
	for _, n := range w.dropHintsAt(withoutHints, warnings(w.Sweep)) {
		if label := leadingLabels[n.Code]; label != "" {
			blocks = append(blocks, labelled(label, []note{n})...)
		}
	}
	return blocks
}

// laterWarnings are those about the real build that follow the answer.
func (w writer) laterWarnings() []note {
	ofRealBuild, _ := groupWarnings(w.Sweep)
	return slices.DeleteFunc(ofRealBuild, func(n note) bool { return leadingLabels[n.Code] != "" && w.isBrief() })
}

func (w writer) addWarnings(d *Document) {
	add := func(id, heading string, notes []note) {
		if w.isBrief() {
			d.add(section{ID: id, Bare: true, Joined: true}, labelled("Warning", notes)...)
		} else {
			d.add(section{ID: id, Heading: heading, Joined: w.isShort()}, block{Notes: notes})
		}
	}
	_, others := groupWarnings(w.Sweep)
	ofRealBuild := w.laterWarnings()
	if w.Schedule != nil {
		mostNames := math.MaxInt
		if w.isShort() {
			mostNames = 8
		}
		add("mismatches", mismatchHeading, w.firstFew(mismatches(w.Sweep, mostNames)))
		add("rough", "Not rehearsed, and in the plan with a rough figure", w.firstFew(whyRough(*w.Schedule, mostNames)))
		ofRealBuild = w.firstFew(ofRealBuild)
	}
	add("risks", "Warnings about the real build", w.dropHintsAt(withoutHints, w.nameLast(ofRealBuild)))
	switch {
	case w.brevity >= withoutRehearsalWarnings:
		add("failed", "Could not be built", w.firstFew(failedDefinitions(w.Sweep)))
	case hasGeneratedRows(w.Sweep):
		add("warnings", "Warnings", others)
	default:
		add("warnings", "Warnings about the rehearsal", w.dropHintsAt(withoutRehearsalHints, others))
	}
}

// labelled has notes as facts, which need no heading.
func labelled(label string, notes []note) (blocks []block) {
	for _, n := range notes {
		blocks = append(blocks, block{Facts: []fact{{label, n.Message + " " + n.Hint}}})
		if n.Query != "" {
			blocks = append(blocks, block{Code: &code{"sql", []string{n.Query}}})
		}
	}
	return blocks
}

func (w writer) nameLast(notes []note) []note {
	if w.namedWarnings == 0 {
		return notes
	}
	whole := len(notes) - w.namedWarnings
	var names []string
	for _, n := range notes[whole:] {
		if !slices.Contains(names, spaced(n.Code)) {
			names = append(names, spaced(n.Code))
		}
	}
	return append(notes[:whole], note{Message: "See --details for: " + strings.Join(names, ", ") + "."})
}

func (w writer) firstFew(notes []note) []note {
	const few = 5
	if w.isShort() && len(notes) > few {
		return append(notes[:few], note{Message: fmt.Sprintf("%d more are in --details.", len(notes)-few)})
	}
	return notes
}

func (w writer) dropHintsAt(level brevity, notes []note) []note {
	if w.brevity < level {
		return notes
	}
	for i, n := range notes {
		if notes[i] = (note{Code: n.Code, Message: n.Message}); n.Query != "" {
			notes[i].Hint = "See --details."
		}
	}
	return notes
}
