package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// line is the candidates of one subject that differ only in memory.
type line struct {
	// Lines of one group are drawn together.
	group string
	// A line is named by its sweep, its subject and its other settings, as far as they are needed.
	sweep, subject, kind string
	marks                []mark
}

// mark is a candidate's time, measured or forecast.
type mark struct {
	subject, label   string
	memoryKB         int64
	seconds          float64
	low, high        *float64
	forecast, picked bool
	trials           []store.Trial
}

func measuredMarks(candidates []store.Candidate, pick string) (marks []mark) {
	for _, c := range candidates {
		if c.N > 0 {
			marks = append(marks, mark{c.Subject, c.Label, c.MemoryKB, *c.MedianSeconds, c.LowSeconds, c.HighSeconds, false, c.Label == pick, c.Trials})
		}
	}
	return marks
}

// byKind splits marks by what their labels say after the memory.
func byKind(marks []mark) (kinds []string, of map[string][]mark) {
	of = map[string][]mark{}
	slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Compare(a.memoryKB, b.memoryKB) })
	for _, m := range marks {
		_, kind, _ := strings.Cut(m.label, ", ")
		if of[kind] == nil {
			kinds = append(kinds, kind)
		}
		of[kind] = append(of[kind], m)
	}
	slices.SortFunc(kinds, func(a, b string) int {
		return cmp.Or(cmp.Compare(leadingNumber(a), leadingNumber(b)), cmp.Compare(a, b))
	})
	return kinds, of
}

// leadingNumber puts 2 workers before 10.
func leadingNumber(kind string) int {
	first, _, _ := strings.Cut(kind, " ")
	number, _ := strconv.Atoi(first)
	return number
}

func variesOnlyDefinitions(subject store.Subject) bool {
	return len(subject.Definitions) > 0 && len(subject.Candidates) == countIndexes(subject)
}

func sweepLines(sweep store.Sweep, side string) (lines []line) {
	for _, subject := range sweep.Subjects {
		if variesOnlyDefinitions(subject) {
			continue
		}
		marks := measuredMarks(subject.Candidates, subject.Pick)
		for _, f := range subject.Forecasts {
			if f.Seconds != nil && f.MeasuredSeconds == nil {
				marks = append(marks, mark{f.Subject, f.Label, f.MemoryKB, *f.Seconds, f.LowSeconds, f.HighSeconds, true, f.Label == subject.Pick, nil})
			}
		}
		kinds, of := byKind(marks)
		for _, kind := range kinds {
			l := line{subject.Name, side, subject.Name, kind, of[kind]}
			if len(kinds) > 1 && kind == "" {
				l.kind = "the server's workers"
			}
			lines = append(lines, l)
		}
	}
	return lines
}

func sampleLines(subject store.Subject) (lines []line) {
	for _, sample := range slices.Backward(subject.Samples) {
		kinds, of := byKind(measuredMarks(sample.Candidates, ""))
		for _, kind := range kinds {
			lines = append(lines, line{kind, "", text.Count(sample.TableRows) + " rows", kind, of[kind]})
		}
	}
	return lines
}

// names gives a picture of several lines what they share as its title, and each line the rest.
func names(lines []line) (title string, own []string) {
	var shared []string
	parts := make([][]string, len(lines))
	for _, part := range []func(line) string{
		func(l line) string { return l.sweep }, func(l line) string { return l.subject }, func(l line) string { return l.kind },
	} {
		if len(lines) > 1 && !slices.ContainsFunc(lines, func(l line) bool { return part(l) != part(lines[0]) }) {
			shared = append(shared, part(lines[0]))
			continue
		}
		for i, l := range lines {
			parts[i] = append(parts[i], part(l))
		}
	}
	join := func(parts []string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
	}
	for _, p := range parts {
		own = append(own, join(p))
	}
	return join(shared), own
}

func (l line) longest() (seconds float64) {
	for _, m := range l.marks {
		seconds = max(seconds, *cmp.Or(m.high, &m.seconds))
		for _, trial := range m.trials {
			seconds = max(seconds, trial.Seconds)
		}
	}
	return seconds
}

// plots has all lines in one picture if they are few and of like times, and else a picture for each group.
func plots(lines []line) (blocks []block) {
	if len(lines) == 0 {
		return nil
	}
	byLongest := func(a, b line) int { return cmp.Compare(a.longest(), b.longest()) }
	if len(lines) <= 4 && slices.MaxFunc(lines, byLongest).longest() <= 5*slices.MinFunc(lines, byLongest).longest() {
		return []block{{Plot: newPlot(lines)}}
	}
	for len(lines) > 0 {
		var group, others []line
		for _, l := range lines {
			if l.group == lines[0].group && len(group) < len(shapes) {
				group = append(group, l)
			} else {
				others = append(others, l)
			}
		}
		blocks, lines = append(blocks, block{Plot: newPlot(group)}), others
	}
	return blocks
}
