package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/sweepfile"
)

// writer makes the document of one sweep. A section is there if the sweep has its facts.
type writer struct {
	store.Sweep
	brevity brevity
	// hidesScript gives the command that prints the script in its place.
	hidesScript bool
	// namedWarnings is how many of the last warnings about the real build have only their names.
	namedWarnings int
}

// Of is the document for one sweep.
func Of(sweep store.Sweep) Document { return writer{Sweep: sweep, brevity: forPage}.document() }

func (w writer) document() Document {
	d := Document{Title: "pgdyno: " + w.Name, Subtitle: w.CreatedAt.UTC().Format("2006-01-02 15:04 UTC"), isTight: w.isBrief()}
	if w.ServerVersion != "" {
		d.Subtitle = "PostgreSQL " + w.ServerVersion + ", " + d.Subtitle
	}
	if w.brevity == forPage && w.Total != nil && len(written(w.Sweep)) > 0 {
		return w.comment(d)
	}
	return w.whole(d)
}

func (w writer) whole(d Document) Document {
	d.add(section{ID: "gate", Heading: "Gate"}, block{Facts: verdicts(w.Sweep)})
	d.add(section{ID: "recommendation", Heading: recommendationHeading(w.Sweep)},
		slices.Concat(w.leadingWarnings(), []block{{Facts: w.differences()}}, w.answer())...)
	w.addPictures(&d)
	if timesAreTheAnswer(w.Sweep) {
		w.addTimes(&d)
		w.addWarnings(&d)
	} else {
		w.addWarnings(&d)
		w.addParts(&d)
		w.addTimes(&d)
	}
	w.addEvidence(&d)
	w.addEnding(&d)
	return d
}

func hasGeneratedRows(sweep store.Sweep) bool {
	return slices.ContainsFunc(sweep.Subjects, func(s store.Subject) bool { return s.Source == "" })
}

func hasDefinitions(sweep store.Sweep) bool {
	return slices.ContainsFunc(sweep.Subjects, func(s store.Subject) bool { return len(s.Definitions) > 0 })
}

// timesAreTheAnswer reports whether there is neither a real build to tell of nor an index to choose.
func timesAreTheAnswer(sweep store.Sweep) bool {
	return hasGeneratedRows(sweep) && !hasDefinitions(sweep)
}

// addPictures adds those that are part of the answer.
func (w writer) addPictures(d *Document) {
	var recalls, sizes []block
	for _, subject := range w.Subjects {
		recalls, sizes = append(recalls, recallScatter(subject)...), append(sizes, sizeScatter(subject)...)
	}
	d.add(section{ID: "lanes", Heading: "Lanes", Legend: lanesLegend, Drawn: true}, block{Lanes: lanesOf(w.Schedule)})
	d.add(section{ID: "recall", Heading: "Recall against query time", Legend: recallLegend, Drawn: true}, recalls...)
	d.add(section{ID: "sizes", Heading: "Size against build time", Drawn: true}, sizes...)
}

// addParts adds what the answer sums up: statements, builds, tables and queries.
func (w writer) addParts(d *Document) {
	d.add(section{ID: "locks", Heading: "Work and locks", Folded: true}, block{Notes: w.observations()})
	if s := w.Schedule; s != nil {
		d.add(section{ID: "schedule", Heading: "Schedule", Legend: scheduleLegend, Folded: true}, block{Table: new(buildsTable(s.Builds))})
		d.add(section{ID: "blocked", Heading: "Blocked tables", Folded: true}, block{Table: new(blockedTable(s.Blocked))})
	}
	d.add(section{ID: "catalogs", Heading: "System catalogs", Folded: true}, block{Paragraph: strings.Join(namesOfKind(w.Sweep, "catalog"), ", ")})
	var lookups []block
	var reasons []note
	for _, subject := range w.Subjects {
		lookups = append(lookups, lookupTables(subject)...)
		if len(w.Subjects) > 1 && len(subject.Definitions) == 0 && subject.Total != nil && subject.Total.KeepsSettings {
			reasons = append(reasons, note{Message: subject.Name + ": " + w.advice(subject)})
		}
	}
	d.add(section{ID: "queries", Heading: "Queries", Legend: lookupsLegend, Folded: true, Bare: true}, lookups...)
	d.add(section{ID: "settings", Heading: "Settings", Folded: true}, block{Notes: reasons})
}

func (w writer) addTimes(d *Document) {
	var times, forecasts []block
	isAside, isAsked := !timesAreTheAnswer(w.Sweep), false
	for _, subject := range w.Subjects {
		if anyTimed(subject.Candidates) {
			t := timesTable(subject.Candidates, subject.Pick)
			if w.brevity == withDetails {
				t.Beneath = new(evidenceTable(subject.Candidates, subject.Pick))
			}
			times = append(times, titled(describe(subject), t)...)
		}
		all := forecastsOf(subject)
		if len(subject.Asked) > 0 {
			if isAsked = true; isAside && w.isShort() {
				all = all[len(all)-1:]
			}
		}
		for _, rows := range all {
			forecasts = append(forecasts, titled(describeForecast(subject, rows), forecastTable(subject, rows))...)
			forecasts = append(forecasts, block{Notes: caveats(rows), Apart: true})
		}
	}
	d.add(section{ID: "chart", Heading: "Time against memory", Legend: plotLegend, Drawn: true, Folded: isAside}, plots(sweepLines(w.Sweep, ""))...)
	d.add(section{ID: "times", Heading: "Times", Legend: timesLegend, Key: marksKey + barsKey, Folded: isAside, Bare: true}, times...)
	d.add(section{ID: "forecast", Heading: "Forecast", Legend: forecastLegend, Key: marksKey, Folded: isAside && !isAsked, Bare: true}, forecasts...)
	if w.brevity == forPage && len(forecasts) == 0 && len(times) > 0 {
		d.add(section{ID: "forecast", Heading: "Forecast", Folded: true},
			block{Paragraph: "These times were measured at full size. For another size, add --rows N to pgdyno report."})
	}
}

func (w writer) addEvidence(d *Document) {
	var phases, evidence, samples []block
	for _, subject := range w.Subjects {
		title, candidates, pick := largestMeasured(subject)
		if w.brevity == forPage {
			evidence = append(evidence, titled(title, evidenceTable(candidates, pick))...)
		}
		if chart := phasesOf(candidates, pick); chart != nil {
			phases = append(phases, block{Heading: title}, block{Phases: chart})
		}
		samples = slices.Concat(samples, titled("Samples of "+subject.Name, samplesTable(subject)), plots(sampleLines(subject)))
	}
	d.add(section{ID: "phases", Heading: "Time by phase", Legend: phasesLegend, Drawn: true, Folded: true}, phases...)
	d.add(section{ID: "evidence", Heading: "Evidence", Folded: true}, evidence...)
	d.add(section{ID: "samples", Heading: "Samples", Folded: true, Bare: true}, samples...)
}

// largestMeasured is the subject's own candidates if they were built, and else those of its largest sample.
func largestMeasured(subject store.Subject) (title string, candidates []store.Candidate, pick string) {
	for _, sample := range slices.Backward(subject.Samples) {
		if !anyTimed(subject.Candidates) && anyTimed(sample.Candidates) {
			return describeSample(sample), sample.Candidates, ""
		}
	}
	return subject.Name, subject.Candidates, subject.Pick
}

func (w writer) addEnding(d *Document) {
	if w.brevity != forPage {
		d.add(section{ID: "server", Bare: true, Joined: w.isShort()}, block{Paragraph: w.footer()})
		return
	}
	d.add(section{ID: "server", Heading: "Server", Folded: true},
		block{Paragraph: summary(w.Sweep)}, block{Aside: w.ServerBuild}, block{Table: new(settingsTable(w.Sweep))})
	repeat := block{Code: &code{"toml", []string{sweepfile.Write(w.Sweep)}}}
	if len(repeat.Code.Text()) > mostScriptSize {
		repeat = block{Paragraph: "--format toml gives the sweep file."}
	}
	d.add(section{ID: "repeat", Heading: "To repeat it", Folded: true}, repeat)
}

func (w writer) footer() string {
	if !w.isShort() {
		return summary(w.Sweep)
	}
	ending := outcome(w.Sweep) + leftOnTarget(w.Sweep)
	if _, others := groupWarnings(w.Sweep); w.brevity >= withoutRehearsalWarnings && len(others) > 0 {
		return fmt.Sprintf("%s More warnings (%d) are in --details.", ending, len(others))
	}
	return ending + " --details has more."
}
