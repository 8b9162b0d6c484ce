package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const scheduleLegend = "Times count from the start of make. A figure is measured on a copy, forecast from samples, " +
	"scaled from the largest partition, or rough: from the index's size, at the pace of the others."

// scheduleAnswer fits a screen, however many indexes there are.
func scheduleAnswer(sweep store.Sweep) []block {
	s, commands := *sweep.Schedule, block{Code: &code{"sh", commandsToRun(sweep)}, Apart: true}
	if len(ofUnknownSize(s)) == len(s.Builds) {
		return append(summed(indexes(len(s.Builds))+" of unknown size", table{},
			[]fact{{"No answer", "There is no figure for time or disk: see below."}}, versions(sweep)), commands)
	}
	tables := map[string]bool{}
	for _, build := range s.Builds {
		tables[build.TableName] = true
	}
	title := fmt.Sprintf("%s on %s, with %s", indexes(len(s.Builds)), plural(len(tables), "table"), plural(s.Chosen.Lanes, "job"))
	return append(summed(title, jobsTable(s), unknownSizes(s), []fact{
		{"Blocks", blockedTables(s)},
		{"Takes", takes(s)},
		{"Needs", fmt.Sprintf("At the peak, %s of disk and %s of memory%s.",
			text.Bytes(s.Chosen.PeakBytes), memory(s.Chosen.PeakMemoryKB), withinLimit(s))},
		{"Longest", longestBuilds(s)},
	}, roughFigures(s), versions(sweep), catalogs(sweep), restore(s)), commands)
}

func jobsTable(s store.Schedule) table {
	t := table{Columns: []string{"time", "disk", "memory", "each build"}, Align: "lrrl"}
	if s.Chosen.RestoreSeconds != nil {
		t.Columns, t.Align = append(t.Columns, "pg_restore"), t.Align+"l"
	}
	for _, total := range s.Totals {
		slowdown := "not measured"
		if total.Lanes == 1 {
			slowdown = "alone"
		} else if total.Slowdown != nil {
			slowdown = fmt.Sprintf("%.0f%% slower", 100*(*total.Slowdown-1))
		}
		cells := []string{text.Estimate(total.Seconds, total.LowSeconds, total.HighSeconds),
			text.Bytes(total.PeakBytes), memory(total.PeakMemoryKB), slowdown}
		if s.Chosen.RestoreSeconds != nil && total.RestoreSeconds != nil {
			cells = append(cells, text.Estimate(*total.RestoreSeconds, *total.RestoreLowSeconds, *total.RestoreHighSeconds))
		}
		t.Rows = append(t.Rows, row{Label: plural(total.Lanes, "job"), Picked: total.IsChosen, Cells: cells})
	}
	return t
}

func knownSpan(seconds *float64) string {
	if seconds == nil {
		return "an unknown time"
	}
	return text.Span(*seconds)
}

func blockedTables(s store.Schedule) string {
	if len(s.Blocked) == 0 {
		return "It blocks nothing: reads and writes go on."
	}
	var tables []string
	for _, blocked := range s.Blocked {
		tables = append(tables, blocked.TableName+" for "+knownSpan(blocked.Seconds))
	}
	return fmt.Sprintf("It blocks %s on %s: %s.", s.Blocked[0].Blocks, plural(len(tables), "table"), someOf(tables, 2))
}

func takes(s store.Schedule) string {
	words := "About " + text.Estimate(s.Chosen.Seconds, s.Chosen.LowSeconds, s.Chosen.HighSeconds) + "."
	worth := s.Totals[slices.IndexFunc(s.Totals, func(total store.ScheduleTotal) bool { return total.IsWorthUsing })]
	switch {
	case worth.Lanes > s.Chosen.Lanes:
		return fmt.Sprintf("%s It is worth using %d jobs.", words, worth.Lanes)
	case len(s.Totals) > 1 && s.Totals[1].Slowdown == nil && len(s.Builds) > 1:
		return words + " Builds side by side were not timed, so more jobs are taken to gain nothing."
	}
	return fmt.Sprintf("%s More than %s would gain little.", words, plural(worth.Lanes, "job"))
}

func withinLimit(s store.Schedule) string {
	if s.Resources.MemoryLimit == nil {
		return ""
	}
	return ", within the limit of " + memory(s.Chosen.MemoryLimitKB)
}

func longestBuilds(s store.Schedule) string {
	var names []string
	for _, build := range slices.SortedStableFunc(slices.Values(s.Builds), func(a, b store.ScheduledBuild) int { return cmp.Compare(b.Seconds, a.Seconds) }) {
		if build.IsDecisive {
			names = append(names, fmt.Sprintf("%s (%s)", build.Subject, text.Span(build.EndsAtSeconds-build.StartsAtSeconds)))
		}
	}
	if len(names) == 1 {
		return names[0] + " does most to decide the end."
	}
	return someOf(names, 3) + " decide the end."
}

func ofUnknownSize(s store.Schedule) (names []string) {
	for _, build := range s.Builds {
		if build.Basis == "unknown" {
			names = append(names, build.Subject)
		}
	}
	return names
}

func unknownSizes(s store.Schedule) []fact {
	names := ofUnknownSize(s)
	if names == nil {
		return nil
	}
	return []fact{{"No answer", fmt.Sprintf("No figure here includes %s of unknown size, which the plan rebuilds too: %s.",
		indexes(len(names)), someOf(names, 3))}}
}

func roughFigures(s store.Schedule) []fact {
	var rough, all float64
	var count int
	var unrehearsable []string
	for _, build := range s.Builds {
		if all += build.Seconds; build.Basis == "rough" {
			count, rough = count+1, rough+build.Seconds
		}
		if build.Basis == "rough" && build.Reason != "" {
			unrehearsable = append(unrehearsable, build.Subject)
		}
	}
	if count == 0 {
		return nil
	}
	words := fmt.Sprintf("The figures for %s, %.0f%% of the work, are not from a rehearsal.", indexes(count), 100*rough/all)
	if len(unrehearsable) > 0 {
		words += fmt.Sprintf(" Of those, %d could not have one: see below.", len(unrehearsable))
	}
	return []fact{{"Rough", words}}
}

// whyRough has a note for each reason.
func whyRough(s store.Schedule, mostNames int) (notes []note) {
	var reasons []string
	subjects := map[string][]string{}
	for _, build := range s.Builds {
		if build.Reason != "" && subjects[build.Reason] == nil {
			reasons = append(reasons, build.Reason)
		}
		subjects[build.Reason] = append(subjects[build.Reason], build.Subject)
	}
	for _, reason := range reasons {
		notes = append(notes, note{Message: someOf(subjects[reason], mostNames) + ": " + strings.TrimSuffix(reason, ".") + "."})
	}
	return notes
}

// restoring is the total with the jobs that are worth it for pg_restore, if the sweep tells of that.
func restoring(s store.Schedule) (store.ScheduleTotal, bool) {
	i := slices.IndexFunc(s.Totals, func(total store.ScheduleTotal) bool { return total.IsWorthRestoringWith })
	if i < 0 {
		return store.ScheduleTotal{}, false
	}
	return s.Totals[i], true
}

func restore(s store.Schedule) []fact {
	total, isKnown := restoring(s)
	if !isKnown {
		return nil
	}
	return []fact{{"Restore", fmt.Sprintf("The indexes add about %s to the pg_restore below.",
		text.Estimate(*total.RestoreSeconds, *total.RestoreLowSeconds, *total.RestoreHighSeconds))}}
}

// commandsToRun write the plan as the report has it, and run it.
func commandsToRun(sweep store.Sweep) []string {
	flags := "--jobs " + strconv.Itoa(sweep.Schedule.Chosen.Lanes)
	if limit := sweep.Schedule.Resources.MemoryLimit; limit != nil {
		flags += " --memory-limit " + text.ShellWord(*limit)
	}
	commands := []string{fmt.Sprintf("pgdyno report %s --format make -o plan %s", flags, text.ShellWord(sweep.Name)), `make -C plan DB="$OWNER_URL"`}
	if slices.ContainsFunc(sweep.Collations, func(c store.Collation) bool { return c.Refresh != "" }) {
		commands = append(commands, `make -C plan refresh DB="$OWNER_URL"`)
	}
	if total, isKnown := restoring(*sweep.Schedule); isKnown {
		commands = append(commands, "# Or, to restore a dump into an empty database:",
			fmt.Sprintf("PGOPTIONS='%s' \\\n    pg_restore -j %d -d \"$NEW_URL\" \"$DUMP\"", total.RestoreOptions, total.Lanes))
	}
	return commands
}

func buildsTable(builds []store.ScheduledBuild) table {
	t := table{Columns: []string{"lane", "from", "to", "memory", "workers", "figure"}, Align: "rrrrrl"}
	for _, b := range builds {
		end := text.Span(b.EndsAtSeconds)
		if b.Basis == "unknown" {
			end = "?"
		}
		t.Rows = append(t.Rows, row{Label: b.Subject,
			Cells: []string{strconv.Itoa(b.Lane), text.Span(b.StartsAtSeconds), end, b.Memory, b.Workers, b.Basis}})
	}
	return t
}

func blockedTable(tables []store.BlockedTable) table {
	t := table{Columns: []string{"blocks", "for", "at most", "from", "until"}, Align: "lrrrr"}
	for _, b := range tables {
		t.Rows = append(t.Rows, row{Label: b.TableName,
			Cells: []string{b.Blocks, knownSpan(b.Seconds), knownSpan(b.HighSeconds), text.Span(b.FromSeconds), knownSpan(b.UntilSeconds)}})
	}
	return t
}
