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
}

// block has one of its fields.
type block struct {
	Heading, Paragraph, Aside string
	Code                      *code
	Notes                     []note
	Table                     *table
	Plot                      *plot
	Phases                    *phaseChart
}

type code struct{ Language, Text string }

// add leaves out a section that has nothing to show.
func (d *Document) add(s section, closing ...block) {
	if len(s.Blocks) > 0 {
		s.Blocks = append(s.Blocks, closing...)
		d.Sections = append(d.Sections, s)
	}
}

func notesOf(notes []note) []block {
	if len(notes) == 0 {
		return nil
	}
	return []block{{Notes: notes}}
}

// Of is the document for one sweep.
func Of(sweep store.Sweep) Document {
	d := Document{Title: "pgdyno: " + sweep.Name, Subtitle: sweep.CreatedAt.UTC().Format("2006-01-02 15:04 UTC")}
	if sweep.ServerVersion != "" {
		d.Subtitle = "PostgreSQL " + sweep.ServerVersion + ", " + d.Subtitle
	}

	var answers, forecasts, times, phases, evidence, samples []block
	if len(sweep.Subjects) == 0 {
		answers = []block{{Paragraph: noRecommendation(sweep)}}
	}
	for _, subject := range sweep.Subjects {
		answers = append(answers, block{Heading: answer(subject)}, block{Paragraph: reason(subject)})
		if subject.Statement != "" {
			answers = append(answers, block{Code: &code{"sql", subject.Statement}})
		}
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

	d.add(section{ID: "recommendation", Heading: recommendationHeading(sweep), Blocks: answers})
	d.add(section{ID: "chart", Heading: "Time against memory", Blocks: plots(sweepLines(sweep, "")), Drawn: true}, block{Aside: plotLegend})
	d.add(section{ID: "times", Heading: "Times", Blocks: times}, block{Aside: timesLegend})
	d.add(section{ID: "phases", Heading: "Time by phase", Blocks: phases, Drawn: true}, block{Aside: phasesLegend})
	d.add(section{ID: "evidence", Heading: "Evidence", Blocks: evidence})
	d.add(section{ID: "forecast", Heading: "Forecast", Blocks: forecasts}, block{Aside: forecastLegend})
	if len(forecasts) == 0 && len(times) > 0 {
		d.add(section{ID: "forecast", Heading: "Forecast", Blocks: []block{{Paragraph: "These times were measured at full size. For another size, add --rows N to pgdyno report."}}})
	}
	d.add(section{ID: "warnings", Heading: "Warnings", Blocks: notesOf(warnings(sweep))})
	d.add(section{ID: "samples", Heading: "Samples", Blocks: samples})
	about := []block{{Paragraph: summary(sweep)}}
	if sweep.ServerBuild != "" {
		about = append(about, block{Aside: sweep.ServerBuild}, block{Table: new(settingsTable(sweep))})
	}
	d.add(section{ID: "server", Heading: "Server", Blocks: about})
	d.add(section{ID: "repeat", Heading: "To repeat it", Blocks: []block{{Code: &code{"toml", sweepfile.Write(sweep)}}}})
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
