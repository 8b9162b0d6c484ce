package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	columns  = 100
	barWidth = 26
)

// Text is the report for a terminal: what to set, the forecasts, the times and the evidence, the warnings.
func Text(sweep store.Sweep) string {
	sections := []string{recommendations(sweep)}
	forecast, measured := false, false
	for _, subject := range sweep.Subjects {
		for _, forecasts := range forecastsOf(subject) {
			section := paragraph(describeForecast(subject, forecasts)) + layOut(forecastTable(subject, forecasts))
			if notes := caveats(forecasts); len(notes) > 0 {
				section += "\n" + list(notes)
			}
			sections, forecast = append(sections, section), true
		}
		if anyTimed(subject.Candidates) {
			times := withBars(timesTable(subject.Candidates, subject.Pick), built(subject.Candidates))
			sections, measured = append(sections, paragraph(describe(subject))+layOut(times, evidenceTable(subject.Candidates, subject.Pick))), true
		}
		if samples := samplesTable(subject); len(samples.Rows) > 0 {
			sections = append(sections, paragraph("Samples of "+subject.Name)+layOut(samples))
		}
	}
	legend := "> is the pick and = the server's current setting."
	if measured {
		legend += " A bar is solid up to the interval, and shaded within it. " + timesLegend
	}
	if forecast {
		legend += " " + forecastLegend
	}
	if measured || forecast {
		sections = append(sections, paragraph(legend))
	}
	if len(sweep.Warnings) > 0 {
		sections = append(sections, "Warnings\n"+list(warnings(sweep)))
	}
	return strings.Join(append(sections, paragraph(summary(sweep))), "\n")
}

// ComparisonText is two sweeps side by side, for a terminal.
func ComparisonText(c store.Comparison) string {
	var differences []note
	for _, r := range differencesTable(c.Differences).Rows {
		differences = append(differences, note{Message: fmt.Sprintf("%s: %s in A, %s in B", r.Label, r.Cells[0], r.Cells[1])})
	}
	sections := []string{"Comparison\n\n" + paragraph(describeSides(c)) + list(differences)}
	for _, t := range pairTables(c.Pairs) {
		sections = append(sections, paragraph(t.Corner)+layOut(t))
	}
	sections = append(sections, paragraph(comparisonLegend), "Recommendations\n"+list(picks(c)))
	if notes := bothWarnings(c); len(notes) > 0 {
		sections = append(sections, "Warnings\n"+list(notes))
	}
	return strings.Join(sections, "\n")
}

func paragraph(words string) string { return text.Wrap(words, "", "  ", columns) }

func list(notes []note) (out string) {
	for _, n := range notes {
		out += text.Wrap(n.Message, "  - ", "    ", columns)
		if n.Hint != "" {
			out += text.Wrap(n.Hint, "    ", "    ", columns)
		}
	}
	return out
}

func recommendations(sweep store.Sweep) string {
	out := recommendationHeading(sweep) + "\n"
	if len(sweep.Subjects) == 0 {
		out += text.Wrap(noRecommendation(sweep), "  ", "  ", columns)
	}
	for _, subject := range sweep.Subjects {
		out += "\n" + text.Wrap(answer(subject), "  ", "    ", columns) + text.Wrap(reason(subject), "    ", "    ", columns)
		if subject.Statement != "" {
			out += "\n" + layOutSQL(subject.Statement, "      ")
		}
	}
	return out
}

// withBars puts a bar after each time. Bars start at zero, so that their lengths compare as the times do.
func withBars(times table, candidates []store.Candidate) table {
	longest := 0.0
	for _, c := range candidates {
		if c.N > 0 {
			longest = max(longest, *cmp.Or(c.HighSeconds, c.MedianSeconds))
		}
	}
	cells := func(seconds *float64) int { return max(1, int(math.Round(*seconds/longest*barWidth))) }
	times.Columns, times.Align = slices.Insert(times.Columns, 1, ""), times.Align[:1]+"l"+times.Align[1:]
	for i, c := range candidates {
		if c.N > 0 {
			solid := cells(cmp.Or(c.LowSeconds, c.MedianSeconds))
			bar := strings.Repeat("█", solid) + strings.Repeat("░", cells(cmp.Or(c.HighSeconds, c.MedianSeconds))-solid)
			times.Rows[i].Cells = slices.Insert(times.Rows[i].Cells, 1, bar)
		}
	}
	return times
}

// layOut gives tables their rows' labels or, if those do not fit, numbers in their place and the labels below.
func layOut(tables ...table) string {
	out := aligned(tables, func(label string) string { return label })
	if !slices.ContainsFunc(strings.Split(out, "\n"), func(line string) bool { return text.Width(line) > columns }) {
		return out
	}
	numbers, footnotes := map[string]string{}, ""
	out = aligned(tables, func(label string) string {
		if numbers[label] == "" {
			numbers[label] = fmt.Sprintf("[%d]", len(numbers)+1)
			footnotes += text.Wrap(label, "  "+numbers[label]+" ", "      ", columns)
		}
		return numbers[label]
	})
	return out + footnotes
}

func aligned(tables []table, name func(label string) string) (out string) {
	for _, t := range tables {
		lines := [][]string{append([]string{"", ""}, t.Columns...)}
		for _, r := range t.Rows {
			mark := ""
			if r.Picked {
				mark += ">"
			}
			if r.Current {
				mark += "="
			}
			lines = append(lines, append([]string{fmt.Sprintf("%2s", mark), name(r.Label)}, r.Cells...))
		}
		out += "\n" + text.Table("", "rl"+t.Align, lines)
	}
	return out
}
