// Package report draws what the store says of a sweep. It decides nothing.
package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const columns = 100

// Text is the report for a terminal: what to set, then the times and the evidence, then the warnings.
func Text(sweep store.Sweep) string {
	sections := []string{recommendations(sweep)}
	measured := false
	for _, subject := range sweep.Subjects {
		if slices.ContainsFunc(subject.Candidates, func(c store.Candidate) bool { return c.N > 0 }) {
			sections, measured = append(sections, paragraph(describe(subject))+results(subject)), true
		}
	}
	if measured {
		sections = append(sections, paragraph(legend))
	}
	if len(sweep.Warnings) > 0 {
		sections = append(sections, "Warnings\n"+warnings(sweep))
	}
	return strings.Join(append(sections, footer(sweep)), "\n")
}

const legend = "> is the pick and = the server's current setting. A bar is solid up to the interval, and shaded within it. " +
	"The interval holds the true median with the stated confidence. The ratio to the fastest is taken within rounds, " +
	"which cancels the machine's drift, and is shared by candidates that do the same build. A * marks outliers, which are kept."

func paragraph(words string) string { return text.Wrap(words, "", "  ", columns) }

func recommendations(sweep store.Sweep) string {
	heading := "Recommendation"
	if sweep.State != "done" {
		heading += " so far (" + sweep.State + ")"
	}
	out := heading + "\n"
	if len(sweep.Subjects) == 0 {
		out += text.Wrap("None. "+sweep.Error+" "+sweep.Hint, "  ", "  ", columns)
	}
	for _, subject := range sweep.Subjects {
		answer := "none"
		if subject.Seconds != nil {
			answer = fmt.Sprintf("%s builds in %s s (%s)", subject.Pick, text.Seconds(*subject.Seconds), strings.ReplaceAll(subject.Verdict, "_", " "))
		}
		out += "\n" + text.Wrap(subject.Name+": "+answer, "  ", "    ", columns) + text.Wrap(subject.Reason, "    ", "    ", columns)
		if subject.Statement != "" {
			out += "\n" + layOutSQL(subject.Statement, "      ")
		}
	}
	return out
}

func describe(subject store.Subject) string {
	definition := strings.TrimPrefix(subject.Definition, "USING ")
	if subject.IsUnique {
		definition = "unique " + definition
	}
	if subject.IsConcurrent {
		definition += ", concurrently,"
	}
	rows := fmt.Sprintf("%s generated rows with %s keys", text.Count(subject.TableRows), subject.Key)
	if subject.Source != "" {
		rows = fmt.Sprintf("%s rows copied from %s", text.Count(subject.TableRows), subject.Source)
	}
	return fmt.Sprintf("%s: %s on %s (%s)", subject.Name, definition, rows, text.Bytes(subject.TableBytes))
}

func warnings(sweep store.Sweep) (out string) {
	for _, warning := range sweep.Warnings {
		message := warning.Message
		if warning.Subjects != "" {
			message = warning.Subjects + ": " + message
		}
		out += text.Wrap(message, "  - ", "    ", columns) + text.Wrap(warning.Hint, "    ", "    ", columns)
	}
	return out
}

func footer(sweep store.Sweep) string {
	words := fmt.Sprintf("Sweep %s: %s after %s; trials: %d; seed: %d. %s", sweep.Name, sweep.State, text.Duration(sweep.Spent), sweep.TrialsDone, sweep.Seed, server(sweep))
	var kept []string
	for _, subject := range sweep.Subjects {
		if subject.ScratchTable != "" && sweep.AtRest() && !slices.Contains(kept, subject.ScratchTable) {
			kept = append(kept, subject.ScratchTable)
		}
	}
	if len(kept) > 0 {
		words += " Still on the target: " + strings.Join(kept, ", ") + "."
	}
	return paragraph(words)
}

func server(sweep store.Sweep) string {
	if sweep.ServerVersion == "" {
		return "Target " + sweep.Target + "."
	}
	var settings []string
	for _, name := range []string{"maintenance_work_mem", "max_parallel_maintenance_workers", "shared_buffers", "max_wal_size", "wal_level", "fsync"} {
		settings = append(settings, name+"="+sweep.ServerSettings[name])
	}
	words := fmt.Sprintf("Target %s: PostgreSQL %s with %s.", sweep.Target, sweep.ServerVersion, strings.Join(settings, ", "))
	var fixed []string
	for _, name := range slices.Sorted(maps.Keys(sweep.Fixed)) {
		fixed = append(fixed, name+"="+sweep.Fixed[name])
	}
	if len(fixed) > 0 {
		words += " Set for every trial: " + strings.Join(fixed, ", ") + "."
	}
	return words
}

// layOutSQL indents statements and breaks their lines, but never inside quotes: they are for pasting.
func layOutSQL(statements, indent string) string {
	// Quotes of these kinds take a lexer to follow.
	opaque := strings.ContainsAny(statements, `$\`)
	var out strings.Builder
	line, word, quote := indent, "", rune(0)
	for _, r := range statements + "\n" {
		if r == quote {
			quote = 0
		} else if quote == 0 && !opaque && (r == '\'' || r == '"') {
			quote = r
		}
		if r != '\n' && (r != ' ' || quote != 0 || opaque) {
			word += text.Clean(string(r))
			continue
		}
		if text.Width(line+word) > columns && strings.TrimSpace(line) != "" {
			out.WriteString(strings.TrimRight(line, " ") + "\n")
			line = indent + "    "
		}
		if line, word = line+word+string(r), ""; r == '\n' {
			out.WriteString(line)
			if line = indent; quote != 0 || opaque {
				line = ""
			}
		}
	}
	return out.String()
}
