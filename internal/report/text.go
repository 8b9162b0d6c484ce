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

// Text is the report for a terminal. It opens with the answer. Without details it has only the tables that
// answer too: those of generated rows' times, and a forecast that was asked for.
func Text(sweep store.Sweep, details bool) string {
	ofRealBuild, others := groupWarnings(sweep)
	var sections []string
	switch {
	case sweep.Schedule != nil:
		sections = scheduleText(sweep, details)
	case sweep.IsContest():
		sections = contestText(sweep, details)
	case !sweep.IsRehearsal():
		sections = slices.Concat([]string{recommendations(sweep)}, tablesText(sweep, details), []string{others.text(), paragraph(summary(sweep))})
	case sweep.IsMigration && details:
		sections = slices.Concat([]string{migrationText(sweep, details), ofRealBuild.text(), others.text()},
			tablesText(sweep, details), []string{paragraph(summary(sweep))})
	case sweep.IsMigration:
		sections = append([]string{migrationText(sweep, details), ofRealBuild.text() + countedFooter(sweep, others)}, tablesText(sweep, details)...)
	case details:
		sections = slices.Concat([]string{answerText(sweep) + scriptText(sweep), ofRealBuild.text(), others.text()},
			tablesText(sweep, details), []string{paragraph(summary(sweep))})
	default:
		sections = append([]string{screen(sweep)}, tablesText(sweep, details)...)
	}
	if len(sweep.Gate) > 0 {
		sections = append(sections, "Gate\n"+factsText(verdicts(sweep)))
	}
	return strings.Join(slices.DeleteFunc(sections, func(section string) bool { return section == "" }), "\n")
}

func tablesText(sweep store.Sweep, details bool) (sections []string) {
	forecast, measured := false, false
	showsTimes := details || !sweep.IsRehearsal() && !sweep.IsContest()
	for _, subject := range sweep.Subjects {
		if details && sweep.IsRehearsal() && len(sweep.Subjects) > 1 && subject.Total != nil && subject.Total.KeepsSettings {
			sections = append(sections, paragraph(subject.Name+": "+advice(subject)))
		}
		for _, forecasts := range forecastsOf(subject) {
			if !showsTimes && (len(subject.Asked) == 0 || forecasts[0].TableRows != subject.Asked[0].TableRows) {
				continue
			}
			section := paragraph(describeForecast(subject, forecasts)) + layOut(forecastTable(subject, forecasts))
			if notes := caveats(forecasts); len(notes) > 0 {
				section += "\n" + list(notes)
			}
			sections, forecast = append(sections, section), true
		}
		if showsTimes && anyTimed(subject.Candidates) {
			tables := []table{withBars(timesTable(subject.Candidates, subject.Pick), built(subject.Candidates))}
			if details {
				tables = append(tables, evidenceTable(subject.Candidates, subject.Pick))
			}
			sections, measured = append(sections, paragraph(describe(subject))+layOut(tables...)), true
		}
		if samples := samplesTable(subject); details && len(samples.Rows) > 0 {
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
	return sections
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
		out += text.Wrap(n.Message+" "+n.Hint, "  - ", "    ", columns)
		if n.Query != "" {
			out += layOutSQL(n.Query, "      ")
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
		out += "\n" + text.Wrap(answer(subject), "  ", "    ", columns)
		if !isWarnedOf(sweep, subject.Reason) {
			out += text.Wrap(reason(subject), "    ", "    ", columns)
		}
		if len(subject.Runbook) > 0 {
			out += "\n" + layOutSQL(script(0, subject), "      ")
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
