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
	}

	trials := text.Count(*sweep.TrialsPlanned)
	if sweep.Adaptive {
		trials = "at most " + trials
	}
	table, index, temp, wal := *sweep.DiskTableBytes, *sweep.DiskIndexBytes, *sweep.DiskTempBytes, *sweep.DiskWALBytes
	out += fmt.Sprintf("Trials: %s, and a warm-up for each subject\n", trials) +
		fmt.Sprintf("Disk: about %s at the peak (table %s + index %s + temp files %s + WAL %s)\n",
			text.Bytes(table+index+temp+wal), text.Bytes(table), text.Bytes(index), text.Bytes(temp), text.Bytes(wal))
	if len(sweep.Warnings) > 0 {
		out += "Risks:\n" + warnings(sweep)
	}
	return out
}
