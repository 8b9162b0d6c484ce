package report

import (
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// script is the subjects' runbooks in turn. A screen has their short form, and the way to the whole.
func (w writer) script(subjects ...store.Subject) []block {
	isShort := w.isShort() && !hasGeneratedRows(w.Sweep)
	var statements []string
	isWhole := !w.hidesScript
	for _, subject := range subjects {
		before := len(statements)
		for _, line := range subject.Runbook {
			if isShort {
				line.Text = line.ShortForm
			}
			if line.Text != "" && (!line.IsRepeated || len(subjects) == 1 || isShort && !slices.Contains(statements, line.Text)) {
				statements = append(statements, line.Text)
			}
		}
		isWhole = isWhole && (len(statements) > before || len(subject.Runbook) == 0)
	}
	script := block{Code: &code{"sql", statements}, Apart: !w.isBrief()}
	way := block{Command: &fact{"Script", scriptCommand(w.Sweep)}, Apart: !w.isBrief()}
	switch {
	case !isWhole:
		return []block{way}
	case statements == nil:
		return nil
	case isShort:
		return []block{script, way}
	case hasGeneratedRows(w.Sweep):
		return []block{script}
	}
	return []block{script, {Aside: "Run the statements one by one in one session, as the table's owner. --format sql gives them as a script for psql."}}
}

func scriptCommand(sweep store.Sweep) string {
	return "pgdyno report --format sql " + text.ShellWord(sweep.Name)
}

func (w writer) wayToScript(words string) []block {
	return []block{{Paragraph: words, Apart: true}, {Code: &code{"sh", []string{scriptCommand(w.Sweep)}}}}
}

// indented is for a terminal. SETs share a line there, to leave the room to the rest.
func (c code) indented(indent string) string {
	if c.Language != "sql" {
		return indent + strings.ReplaceAll(text.CleanLines(c.Text()), "\n", "\n"+indent) + "\n"
	}
	var lines []string
	afterSet := false
	for _, statement := range c.Statements {
		isSet := strings.HasPrefix(statement, "SET ") || strings.HasPrefix(statement, "RESET ")
		if isSet && afterSet && text.Width(indent+lines[len(lines)-1]+" "+statement) <= columns {
			lines[len(lines)-1] += " " + statement
		} else {
			lines = append(lines, statement)
		}
		afterSet = isSet
	}
	return layOutSQL(strings.Join(lines, "\n"), indent)
}

// layOutSQL indents statements and breaks their lines, but never inside quotes or a comment: they are
// for pasting. The store doubles a quote within quotes, and has dollar quotes only around code.
func layOutSQL(statements, indent string) string {
	var out strings.Builder
	line, word := indent, ""
	// closer ends the quote or the comment that is open.
	var closer rune
	for _, r := range text.CleanLines(statements) + "\n" {
		switch {
		case r == closer:
			closer = 0
		case closer != 0:
		case r == '\'' || r == '"':
			closer = r
		case r == '-' && word == "-":
			closer = '\n'
		}
		if r != '\n' && (r != ' ' || closer != 0) {
			word += string(r)
			continue
		}
		if text.Width(line+word) > columns && strings.TrimSpace(line) != "" {
			out.WriteString(strings.TrimRight(line, " ") + "\n")
			line = indent + "    "
		}
		if line, word = line+word+string(r), ""; r == '\n' {
			out.WriteString(line)
			if line = indent; closer != 0 {
				line = ""
			}
		}
	}
	return out.String()
}
