package report

import (
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// script is the subjects' runbooks in turn. SETs share a line, up to width, to leave the room to the rest.
func script(width int, subjects ...store.Subject) string {
	var lines []string
	afterSet := false
	for _, subject := range subjects {
		for _, statement := range subject.Runbook {
			isSet := strings.HasPrefix(statement.Text, "SET ") || strings.HasPrefix(statement.Text, "RESET ")
			switch {
			case statement.IsRepeated && len(subjects) > 1:
				continue
			case isSet && afterSet && text.Width(lines[len(lines)-1]+" "+statement.Text) <= width:
				lines[len(lines)-1] += " " + statement.Text
			default:
				lines = append(lines, statement.Text)
			}
			afterSet = isSet
		}
	}
	return strings.Join(lines, "\n")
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
