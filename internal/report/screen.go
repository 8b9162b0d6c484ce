package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const sqlIndent = "    "

// screenLines is the room for a rehearsal's answer in text.
func screenLines(indexes int) int { return 20 + 10*indexes }

// screen is a rehearsal's report without its tables. To fit its room it gives up, in this order, the hints
// about the rehearsal, the warnings about it, the other hints with all but the start of the reasons, and only
// then the script, unless that is of a single build.
func screen(sweep store.Sweep) (out string) {
	ofRealBuild, others := groupWarnings(sweep)
	footer, counted := countedFooter(sweep, warningGroup{}), countedFooter(sweep, others)
	for _, statements := range []string{scriptText(sweep), wayToScript(sweep)} {
		for _, out = range []string{
			answerText(sweep) + statements + "\n" + ofRealBuild.text() + others.text() + footer,
			answerText(sweep) + statements + "\n" + ofRealBuild.text() + others.withoutHints().text() + footer,
			answerText(sweep) + statements + "\n" + ofRealBuild.text() + counted,
			answerText(withShortReasons(sweep)) + strings.TrimPrefix(statements, "\n") + ofRealBuild.withoutHints().text() + counted,
		} {
			if strings.Count(out, "\n") <= screenLines(len(sweep.Subjects)) || sweep.Total == nil {
				return out
			}
		}
		if isOneBuild(sweep) {
			break
		}
	}
	return out
}

func isOneBuild(sweep store.Sweep) bool {
	return len(sweep.Subjects) == 1 && sweep.Total.BlocksBriefly == "nothing"
}

// countedFooter ends a report that leaves these warnings out.
func countedFooter(sweep store.Sweep, leftOut warningGroup) string {
	ending := outcome(sweep) + sampleNote(sweep) + leftOnTarget(sweep)
	if len(leftOut.notes) == 0 {
		return paragraph(ending + " --details has more.")
	}
	return paragraph(fmt.Sprintf("%s More warnings (%d) are in --details.", ending, len(leftOut.notes)))
}

func withShortReasons(sweep store.Sweep) store.Sweep {
	sweep.Subjects = slices.Clone(sweep.Subjects)
	for i, subject := range sweep.Subjects {
		if subject.Total != nil {
			sweep.Subjects[i].Reason = strings.TrimSpace(strings.SplitAfter(subject.Reason, ". ")[0])
		}
	}
	return sweep
}

func answerText(sweep store.Sweep) string { return rehearsalAnswer(sweep).text(sweep) }

func (a answerFor) text(sweep store.Sweep) string {
	return recommendationHeading(sweep) + "\n" + factsText(differences(sweep)) + a.body(sweep)
}

func (a answerFor) body(sweep store.Sweep) string {
	out := text.Wrap(a.Title, "  ", "    ", columns)
	if a.Table != nil && sweep.IsMigration {
		out += aligned([]table{*a.Table}, func(label string) string { return label }) + "\n"
	} else if a.Table != nil {
		out += layOut(*a.Table) + "\n"
	}
	return out + factsText(a.Facts)
}

func factsText(facts []fact) (out string) {
	const labelWidth = len("No script ")
	for _, f := range facts {
		out += text.Wrap(f.Words, "  "+text.Pad(f.Label, labelWidth, true), strings.Repeat(" ", 2+labelWidth), columns)
	}
	return out
}

func scriptText(sweep store.Sweep) string {
	if sweep.Total == nil {
		return ""
	}
	return "\n" + layOutSQL(script(columns-len(sqlIndent), sweep.Subjects...), sqlIndent)
}

func wayToScript(sweep store.Sweep) string {
	words := "The script is too long for this page. "
	if sweep.Total != nil && sweep.Total.BlocksBriefly != "nothing" {
		words += "It builds each partition's index CONCURRENTLY, and joins them by ATTACH PARTITION to an index ON ONLY the table. "
	}
	return "\n" + text.Wrap(words+"To get it:", "  ", "  ", columns) + scriptCommand(sweep)
}

func scriptCommand(sweep store.Sweep) string {
	return sqlIndent + "pgdyno report --format sql " + text.ShellWord(sweep.Name) + "\n"
}
