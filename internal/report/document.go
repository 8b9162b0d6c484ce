package report

import (
	"slices"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/sweepfile"
)

// Document is a report in the parts that Markdown and HTML share.
type Document struct {
	Title, Subtitle string
	Sections        []section
}

type section struct {
	ID, Heading string
	Blocks      []block
	// Drawn sections have nothing but pictures.
	Drawn bool
	// Folded sections open on a click.
	Folded bool
}

// block has one of its fields.
type block struct {
	Heading, Paragraph, Aside string
	Code                      *code
	Facts                     []fact
	Notes                     []note
	Table                     *table
	Plot                      *plot
	Phases                    *phaseChart
	Lanes                     *laneChart
}

type code struct{ Language, Text string }

// add leaves out a section that has nothing to show.
func (d *Document) add(s section, closing ...block) {
	if len(s.Blocks) > 0 {
		s.Blocks = append(s.Blocks, closing...)
		d.Sections = append(d.Sections, s)
	}
}

// notesOf breaks the list after each note that has a query.
func notesOf(notes []note) (blocks []block) {
	for len(notes) > 0 {
		last := slices.IndexFunc(notes, func(n note) bool { return n.Query != "" })
		if last < 0 {
			return append(blocks, block{Notes: notes})
		}
		blocks, notes = append(blocks, block{Notes: notes[:last+1]}, block{Code: &code{"sql", notes[last].Query}}), notes[last+1:]
	}
	return blocks
}

func answerBlocks(sweep store.Sweep) (blocks []block) {
	if sweep.IsMigration {
		return migrationBlocks(sweep)
	}
	if sweep.Schedule != nil {
		return scheduleBlocks(sweep)
	}
	if sweep.IsContest() {
		return contestBlocks(sweep)
	}
	if len(sweep.Subjects) == 0 {
		return []block{{Paragraph: noRecommendation(sweep)}}
	}
	if sweep.IsRehearsal() {
		answer := rehearsalAnswer(sweep)
		blocks = []block{{Facts: differences(sweep)}, {Heading: answer.Title}, {Table: answer.Table}, {Facts: answer.Facts}}
		if sweep.Total != nil {
			blocks = append(blocks, block{Code: &code{"sql", script(0, sweep.Subjects...)}},
				block{Aside: "Run the statements one by one in one session, as the table's owner. --format sql gives them as a script for psql."})
		}
		return blocks
	}
	for _, subject := range sweep.Subjects {
		blocks = append(blocks, block{Heading: answer(subject)})
		if !isWarnedOf(sweep, subject.Reason) {
			blocks = append(blocks, block{Paragraph: reason(subject)})
		}
		if len(subject.Runbook) > 0 {
			blocks = append(blocks, block{Code: &code{"sql", script(0, subject)}})
		}
	}
	return blocks
}

// Of is the document for one sweep.
func Of(sweep store.Sweep) Document {
	d := Document{Title: "pgdyno: " + sweep.Name, Subtitle: sweep.CreatedAt.UTC().Format("2006-01-02 15:04 UTC")}
	if sweep.ServerVersion != "" {
		d.Subtitle = "PostgreSQL " + sweep.ServerVersion + ", " + d.Subtitle
	}

	var forecasts, times, phases, evidence, samples []block
	asked := false
	for _, subject := range sweep.Subjects {
		asked = asked || len(subject.Asked) > 0
		for _, rows := range forecastsOf(subject) {
			forecasts = append(forecasts, block{Heading: describeForecast(subject, rows)}, block{Table: new(forecastTable(subject, rows))})
			forecasts = append(forecasts, notesOf(caveats(rows))...)
		}
		if anyTimed(subject.Candidates) {
			times = append(times, block{Heading: describe(subject)}, block{Table: new(timesTable(subject.Candidates, subject.Pick))})
		}
		if title, candidates, pick := largestMeasured(subject); anyTimed(candidates) {
			evidence = append(evidence, block{Heading: title}, block{Table: new(evidenceTable(candidates, pick))})
			if chart := phasesOf(candidates, pick); chart != nil {
				phases = append(phases, block{Heading: title}, block{Phases: chart})
			}
		}
		if t := samplesTable(subject); len(t.Rows) > 0 {
			samples = slices.Concat(samples, []block{{Heading: subject.Name}}, plots(sampleLines(subject)), []block{{Table: &t}})
		}
	}

	ofRealBuild, others := groupWarnings(sweep)
	otherWarnings := section{ID: "warnings", Heading: others.heading, Blocks: notesOf(others.notes)}
	// For generated rows the times are the answer.
	rehearsal := sweep.IsRehearsal() || sweep.IsContest()
	if len(sweep.Gate) > 0 {
		d.add(section{ID: "gate", Heading: "Gate", Blocks: []block{{Facts: verdicts(sweep)}}})
	}
	d.add(section{ID: "recommendation", Heading: recommendationHeading(sweep), Blocks: answerBlocks(sweep)})
	if sweep.IsMigration {
		d.add(section{ID: "script", Heading: "Script", Blocks: migrationScript(sweep)})
		notes := observations(sweep)
		d.add(section{ID: "locks", Heading: "Work and locks", Blocks: notesOf(notes[:min(len(notes), mostListed)]), Folded: true})
	}
	if sweep.Schedule != nil {
		d.addSchedule(sweep)
	}
	d.addContest(sweep)
	if rehearsal {
		d.add(section{ID: "risks", Heading: ofRealBuild.heading, Blocks: notesOf(ofRealBuild.notes)})
		d.add(otherWarnings)
	}
	d.add(section{ID: "chart", Heading: "Time against memory", Blocks: plots(sweepLines(sweep, "")), Drawn: true, Folded: rehearsal}, block{Aside: plotLegend})
	d.add(section{ID: "times", Heading: "Times", Blocks: times, Folded: rehearsal}, block{Aside: timesLegend})
	d.add(section{ID: "forecast", Heading: "Forecast", Blocks: forecasts, Folded: rehearsal && !asked}, block{Aside: forecastLegend})
	if !rehearsal {
		d.add(otherWarnings)
	}
	if len(forecasts) == 0 && len(times) > 0 {
		d.add(section{ID: "forecast", Heading: "Forecast", Folded: true,
			Blocks: []block{{Paragraph: "These times were measured at full size. For another size, add --rows N to pgdyno report."}}})
	}
	d.add(section{ID: "phases", Heading: "Time by phase", Blocks: phases, Drawn: true, Folded: true}, block{Aside: phasesLegend})
	d.add(section{ID: "evidence", Heading: "Evidence", Blocks: evidence, Folded: true})
	d.add(section{ID: "samples", Heading: "Samples", Blocks: samples, Folded: true})
	about := []block{{Paragraph: summary(sweep)}}
	if sweep.ServerBuild != "" {
		about = append(about, block{Aside: sweep.ServerBuild}, block{Table: new(settingsTable(sweep))})
	}
	d.add(section{ID: "server", Heading: "Server", Blocks: about, Folded: true})
	repeat := block{Code: &code{"toml", sweepfile.Write(sweep)}}
	if len(repeat.Code.Text) > mostScriptSize {
		repeat = block{Paragraph: "--format toml gives the sweep file."}
	}
	d.add(section{ID: "repeat", Heading: "To repeat it", Blocks: []block{repeat}, Folded: true})
	return d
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

// OfComparison is the document for two sweeps.
func OfComparison(c store.Comparison) Document {
	d := Document{Title: "pgdyno: " + c.A.Name + " and " + c.B.Name}
	sides := []block{{Paragraph: describeSides(c)}}
	if len(c.Differences) > 0 {
		sides = append(sides, block{Table: new(differencesTable(c.Differences))})
	}
	var times []block
	for _, t := range pairTables(c.Pairs) {
		times = append(times, block{Heading: t.Corner}, block{Table: &table{Columns: t.Columns, Align: t.Align, Rows: t.Rows}})
	}
	d.add(section{ID: "recommendation", Heading: "Recommendations", Blocks: notesOf(picks(c))})
	d.add(section{ID: "differences", Heading: "What differs", Blocks: sides})
	d.add(section{ID: "chart", Heading: "Time against memory", Blocks: plots(append(sweepLines(c.A, "A"), sweepLines(c.B, "B")...)), Drawn: true}, block{Aside: plotLegend})
	d.add(section{ID: "times", Heading: "Times", Blocks: times}, block{Aside: comparisonLegend})
	d.add(section{ID: "warnings", Heading: "Warnings", Blocks: notesOf(bothWarnings(c))})
	d.add(section{ID: "server", Heading: "Servers", Blocks: []block{{Notes: []note{{Message: summary(c.A)}, {Message: summary(c.B)}}}}})
	return d
}
