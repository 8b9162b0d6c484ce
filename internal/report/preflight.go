package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// Preflight is what a planned sweep will do, what it needs and what it risks.
func Preflight(sweep store.Sweep) string {
	out := paragraph(server(sweep))
	switch {
	case len(sweep.Indexes) > 0:
		out += rebuildPlan(sweep)
	case len(sweep.Statements) > 0:
		out += migrationPlan(sweep) + subjectsPlan(sweep)
	default:
		out += cmp.Or(subjectsPlan(sweep), "There is nothing to build.\n")
	}
	out += searchPlan(sweep)
	risks := headed("Risks:", warnings(sweep))
	if sweep.DiskTableBytes == nil {
		return out + risks
	}
	if len(sweep.Subjects) > 0 {
		out += trialsPlan(sweep)
	}
	table, index, temp, wal := *sweep.DiskTableBytes, *sweep.DiskIndexBytes, *sweep.DiskTempBytes, *sweep.DiskWALBytes
	out += fmt.Sprintf("Disk: about %s at the peak (table %s + index %s + temp files %s + WAL %s)\n",
		text.Bytes(table+index+temp+wal), text.Bytes(table), text.Bytes(index), text.Bytes(temp), text.Bytes(wal))
	if sweep.SourceName != "" {
		out += headed("On the source:", sourceEffects(sweep))
	}
	return out + headed("On the target:", effects(sweep)) + risks
}

func searchPlan(sweep store.Sweep) string {
	var tables []string
	for _, read := range sweep.Reads {
		if !isCopied(read) {
			tables = append(tables, fmt.Sprintf("%s (about %s rows)", read.TableName, text.Count(read.Rows)))
		}
	}
	if tables == nil {
		return ""
	}
	return paragraph("Bad rows: it reads all of " + someOf(tables, 10) + " once, for rows that would fail. " +
		"It keeps only counts. --check-rows=false leaves that out.")
}

func trialsPlan(sweep store.Sweep) string {
	trials, warmUps := text.Count(*sweep.TrialsPlanned), ", and a warm-up for each subject"
	if !sweep.NeedsWarmup {
		warmUps = ""
	} else if slices.ContainsFunc(sweep.Subjects, func(s store.Subject) bool { return len(s.Samples) > 0 }) {
		warmUps = ", and a warm-up for each size"
	}
	if sweep.Adaptive {
		trials = "at most " + trials
	}
	return "Trials: " + trials + warmUps + "\n"
}

func subjectsPlan(sweep store.Sweep) (out string) {
	for _, subject := range sweep.Subjects {
		var labels []string
		for _, c := range subject.Candidates {
			label := c.Label
			if c.ChosenFor != "" {
				label += " (" + c.ChosenFor + ")"
			}
			labels = append(labels, label)
		}
		out += text.Wrap(describe(subject), "Subject ", "  ", columns) + text.Wrap(strings.Join(labels, "; "), "  Candidates: ", "    ", columns)
		if len(subject.Samples) > 0 {
			out += text.Wrap(samplePlan(sweep, subject), "  Samples: ", "    ", columns)
		}
	}
	return out
}

func headed(heading string, notes []note) string {
	if len(notes) == 0 {
		return ""
	}
	return heading + "\n" + list(notes)
}

func migrationPlan(sweep store.Sweep) string {
	counts := map[string]int{}
	for _, statement := range written(sweep) {
		counts[statement.State]++
	}
	plan := "Migration: " + plural(len(sweep.Subjects), "build") + " to rehearse."
	if slices.ContainsFunc(sweep.Reads, isForTiming) {
		plan += " Its other heavy statements are timed in order, on copies of their tables."
	}
	if counts["no_work"] > 0 {
		plan += " There is no work for " + plural(counts["no_work"], "other build") + "."
	}
	if counts["fails"] > 0 {
		plan += " In an empty twin, " + plural(counts["fails"], "statement") + " FAILED."
	}
	if counts["not_rehearsed"] > 0 {
		plan += " Not run: " + plural(counts["not_rehearsed"], "other statement") + "."
	}
	return paragraph(plan)
}

// copiedTable is what leaves one table, for all the copies that are made of it.
type copiedTable struct {
	name    string
	columns []string
	// sampleRows are those of its largest sample, unless a copy isWhole.
	sampleRows int64
	isWhole    bool
}

func isForTiming(read store.TableRead) bool { return read.Purpose == "timing" }

func isCopied(read store.TableRead) bool { return read.Purpose != "search" }

func copiedTables(sweep store.Sweep) (tables []copiedTable) {
	add := func(name string, isWhole bool, rows int64, columns []string) {
		i := slices.IndexFunc(tables, func(t copiedTable) bool { return t.name == name })
		if i < 0 {
			i, tables = len(tables), append(tables, copiedTable{name: name})
		}
		t := &tables[i]
		t.isWhole, t.sampleRows = t.isWhole || isWhole, max(t.sampleRows, rows)
		for _, column := range columns {
			if !slices.Contains(t.columns, column) {
				t.columns = append(t.columns, column)
			}
		}
	}
	for _, subject := range sweep.Subjects {
		var rows int64
		for _, sample := range subject.Samples {
			rows = max(rows, sample.TableRows)
		}
		add(subject.Source, len(subject.Samples) == 0 || sweep.Confirm, rows, subject.CopiedColumns)
	}
	for _, read := range sweep.Reads {
		if isCopied(read) {
			add(read.TableName, read.IsWhole, read.Rows, read.Columns)
		}
	}
	return tables
}

// sourceEffects say which values leave the source, and where to.
func sourceEffects(sweep store.Sweep) (notes []note) {
	for _, t := range copiedTables(sweep) {
		rows := "All rows of " + t.name
		if !t.isWhole {
			rows = fmt.Sprintf("About %s rows of %s", text.Count(t.sampleRows), t.name)
			if isAuto(sweep) {
				rows += ", and more if the samples must grow,"
			}
		}
		values := "with no column's values"
		if len(t.columns) > 0 {
			values = "with the values of " + strings.Join(t.columns, ", ")
		}
		notes = append(notes, note{Message: fmt.Sprintf("%s leave it for the target %s, %s. Of other columns only the width does.",
			rows, sweep.Target, values)})
	}
	if slices.ContainsFunc(sweep.Reads, func(read store.TableRead) bool { return isCopied(read) && !read.IsWhole }) {
		notes = append(notes, note{Message: "So do the rows of those tables that the samples point to."})
	}
	if sweep.HasTwins {
		notes = append(notes, note{Message: "The definitions of its tables, types and functions go there too."})
	}
	return append(notes, note{Message: "It is only read, in pieces, as a SELECT does."})
}

// effects are what the target's other users may feel of a sweep.
func effects(sweep store.Sweep) []note {
	var sources []string
	for _, t := range copiedTables(sweep) {
		sources = append(sources, t.name)
	}
	place := "the schema pgdyno_scratch"
	if sweep.HasTwins {
		place = "a twin (a throw-away database and role pgdyno_t_... for each copy)"
	}
	tables := "It makes tables of generated rows in " + place + ", and builds there."
	if sweep.SourceName != "" {
		tables = "It puts those rows into " + place + ", and builds there."
	} else if !hasGeneratedRows(sweep) {
		tables = fmt.Sprintf("It reads %s as a SELECT does, copies its rows into %s, and builds there.", someOf(sources, 10), place)
	}
	wal := fmt.Sprintf("It writes up to %s of WAL in all, which goes to any replica or archive.", text.Bytes(*sweep.TotalWALBytes))
	if *sweep.TotalWALBytes == 0 {
		wal = "Its tables are unlogged, so it writes next to no WAL."
	}
	notes := []note{
		{Message: tables},
		{Message: wal},
		{Message: "If the role may, it runs CHECKPOINT before each build, which makes all sessions write more WAL."},
		{Message: "Each build adds lines to the server's log: a few, and three for each run of a sort that spills."},
	}
	if slices.ContainsFunc(sweep.Reads, isForTiming) {
		notes = append(notes, note{Message: "Each round of the migration copies its twin, which takes checkpoints too."})
	}
	if sweep.Has("indexes_of") {
		notes = append(notes, note{Message: "At the end, up to 16 sessions may build small indexes at once for some seconds, to see how they slow each other."})
	}
	if sweep.Has("queries") {
		notes = append(notes, note{Message: "After each build, and with no new index, it runs your queries on its own tables, many times. " +
			"A write runs on a further copy of those, which takes checkpoints too."})
	}
	if sweep.Has("recall") {
		notes = append(notes, note{Message: "It holds some rows out of its own table, compares each with all the others once, and searches for them after each build."})
	}
	if sweep.IsCold {
		notes = append(notes, note{Message: "It takes its own table out of the caches before each build, so each reads the disk. " +
			"Before PostgreSQL 17 that empties all of shared buffers."})
	}
	return notes
}

func samplePlan(sweep store.Sweep, subject store.Subject) string {
	var sizes []string
	for _, sample := range subject.Samples {
		sizes = append(sizes, text.Count(sample.TableRows))
	}
	plan := strings.Join(sizes, " and ") + " rows"
	if subject.Source != "" {
		plan = "about " + plan + ", after a census that reads the table for some seconds, through shared buffers"
	}
	if !sweep.Has("sample") {
		plan += ", chosen to fit the budget (--sample 100% builds at full size)"
	} else if isAuto(sweep) {
		plan += "; larger ones, up to half of the rows, if their builds are too short to tell (" + autoNote + ")"
	}
	if sweep.Confirm {
		return plan + "; then the finalists at full size"
	}
	return plan + "; the full size is forecast"
}
