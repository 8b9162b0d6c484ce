package report

import (
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// script is the subjects' runbooks in turn.
func (w writer) script(subjects ...store.Subject) []block {
	var statements []string
	for _, subject := range subjects {
		for _, line := range subject.Runbook {
			if !line.IsRepeated || len(subjects) == 1 {
				statements = append(statements, line.Text)
			}
		}
	}
	switch {
	case statements == nil:
		return nil
	case w.hidesScript && w.Total.BlocksBriefly != "nothing":
		return w.wayToScript("The script is too long for this page. It builds each partition's index CONCURRENTLY, " +
			"and joins them by ATTACH PARTITION to an index ON ONLY the table. To get it:")
	case w.hidesScript:
		return w.wayToScript("The script is too long for this page. To get it:")
	}
	blocks := []block{{Code: &code{"sql", statements}, Apart: w.brevity < withoutHints}}
	if hasGeneratedRows(w.Sweep) {
		return blocks
	}
	return append(blocks, block{Aside: "Run the statements one by one in one session, as the table's owner. --format sql gives them as a script for psql."})
}

func (w writer) wayToScript(words string) []block {
	return []block{{Paragraph: words, Apart: w.brevity < withoutHints},
		{Code: &code{"sh", []string{"pgdyno report --format sql " + text.ShellWord(w.Name)}}}}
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
