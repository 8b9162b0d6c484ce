package report

import (
	"fmt"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// Preflight is what a planned sweep will do, what it needs and what it risks.
func Preflight(sweep store.Sweep) string {
	out := paragraph(server(sweep))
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

	trials, warmed := text.Count(*sweep.TrialsPlanned), "subject"
	if len(sweep.Subjects[0].Samples) > 0 {
		warmed = "size"
	}
	if sweep.Adaptive {
		trials = "at most " + trials
	}
	table, index, temp, wal := *sweep.DiskTableBytes, *sweep.DiskIndexBytes, *sweep.DiskTempBytes, *sweep.DiskWALBytes
	out += fmt.Sprintf("Trials: %s, and a warm-up for each %s\n", trials, warmed) +
		fmt.Sprintf("Disk: about %s at the peak (table %s + index %s + temp files %s + WAL %s)\n",
			text.Bytes(table+index+temp+wal), text.Bytes(table), text.Bytes(index), text.Bytes(temp), text.Bytes(wal))
	out += "On the target:\n" + list(effects(sweep))
	if len(sweep.Warnings) > 0 {
		out += "Risks:\n" + list(warnings(sweep))
	}
	return out
}

// effects are what the target's other users may feel of a sweep.
func effects(sweep store.Sweep) []note {
	first := sweep.Subjects[0]
	tables := "It makes tables of generated rows in the schema pgdyno_scratch, and builds there."
	if first.Source != "" {
		tables = fmt.Sprintf("It reads %s as a SELECT does, copies its rows into the schema pgdyno_scratch, and builds there.", first.Source)
	}
	wal := fmt.Sprintf("It writes up to %s of WAL in all, which goes to any replica or archive.", text.Bytes(*sweep.TotalWALBytes))
	if *sweep.TotalWALBytes == 0 {
		wal = "Its tables are unlogged, so it writes next to no WAL."
	}
	return []note{
		{Message: tables},
		{Message: wal},
		{Message: "If the role may, it runs CHECKPOINT before each build, which makes all sessions write more WAL."},
		{Message: "Each build adds lines to the server's log: a few, and three for each run of a sort that spills."},
	}
}

func samplePlan(sweep store.Sweep, subject store.Subject) string {
	var sizes []string
	for _, sample := range subject.Samples {
		sizes = append(sizes, text.Count(sample.TableRows))
	}
	plan := strings.Join(sizes, ", ") + " rows"
	if subject.Source != "" {
		plan = "about " + plan
	}
	if _, asked := sweep.Arguments["sample"]; !asked {
		plan += ", chosen to fit the budget (--sample 100% builds at full size)"
	}
	if sweep.Confirm {
		return plan + "; then the finalists at full size"
	}
	return plan + "; the full size is forecast"
}
