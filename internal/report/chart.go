package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const barWidth = 26

// results is a subject's two tables: the times with their bars, and the evidence.
func results(subject store.Subject) string {
	roomy := tables(subject, true)
	if slices.ContainsFunc(strings.Split(roomy, "\n"), func(line string) bool { return text.Width(line) > columns }) {
		return tables(subject, false)
	}
	return roomy
}

// tables has either the candidates' labels, or numbers in their place and the labels below.
func tables(subject store.Subject, labelled bool) string {
	longest := 0.0
	for _, c := range subject.Candidates {
		if c.N > 0 {
			longest = max(longest, *high(c))
		}
	}
	times := [][]string{{"", "", "seconds", "", "interval", "conf.", "ratio", "n"}}
	evidence := [][]string{{"", "", "workers", "spilled", "runs", "passes", "temp", "WAL", "index", "CPU s"}}
	footnotes := ""
	for i, c := range subject.Candidates {
		label := c.Label
		if !labelled {
			label = fmt.Sprintf("[%d]", i+1)
			footnotes += text.Wrap(c.Label, "  "+label+" ", "      ", columns)
		}
		mark := marks(subject, c)
		if c.N == 0 {
			times = append(times, []string{mark, label, text.Unknown, withoutResult(c)})
			continue
		}
		times = append(times, []string{mark, label, text.Seconds(*c.MedianSeconds), bar(c, longest), interval(c),
			text.Maybe(c.Coverage, func(share float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*share)) }),
			ratio(c), strconv.FormatInt(c.N, 10) + strings.Repeat("*", int(min(1, c.Outliers)))})
		evidence = append(evidence, []string{mark, label, text.Maybe(c.WorkersLaunched, text.Count), spilled(c),
			text.Maybe(c.SortRuns, text.Count), text.Maybe(c.MergePasses, text.Count), text.Maybe(c.TempBytes, text.Bytes),
			text.Maybe(c.WALBytes, text.Bytes), text.Maybe(c.IndexBytes, text.Bytes),
			text.Maybe(c.CPUSeconds, func(seconds float64) string { return fmt.Sprintf("%.2f", seconds) })})
	}
	return "\n" + text.Table("", "rlrlrrrl", times) + "\n" + text.Table("", "rlrrrrrrrr", evidence) + footnotes
}

func marks(subject store.Subject, c store.Candidate) string {
	mark := ""
	if c.Label == subject.Pick {
		mark += ">"
	}
	if c.Baseline {
		mark += "="
	}
	return fmt.Sprintf("%2s", mark)
}

func withoutResult(c store.Candidate) string {
	if c.State == "active" {
		return "no trial"
	}
	return strings.ReplaceAll(c.State, "_", " ") + "; see the warnings"
}

func high(c store.Candidate) *float64 {
	if c.HighSeconds != nil {
		return c.HighSeconds
	}
	return c.MedianSeconds
}

// bar starts at zero, so that lengths compare as the times do.
func bar(c store.Candidate, longest float64) string {
	cells := func(seconds float64) int { return max(1, int(math.Round(seconds/longest*barWidth))) }
	solid := cells(*c.MedianSeconds)
	if c.LowSeconds != nil {
		solid = cells(*c.LowSeconds)
	}
	return strings.Repeat("█", solid) + strings.Repeat("░", cells(*high(c))-solid)
}

func interval(c store.Candidate) string {
	if c.LowSeconds == nil {
		return text.Unknown
	}
	return text.Seconds(*c.LowSeconds) + " to " + text.Seconds(*c.HighSeconds)
}

func ratio(c store.Candidate) string {
	if c.PairedRatio == nil {
		return "failed"
	}
	return fmt.Sprintf("%.2f", *c.PairedRatio)
}

func spilled(c store.Candidate) string {
	if c.GraphFullAt != nil {
		return "at row " + text.Count(*c.GraphFullAt)
	}
	return text.Maybe(c.Spilled, func(yes bool) string {
		if yes {
			return "yes"
		}
		return "no"
	})
}
