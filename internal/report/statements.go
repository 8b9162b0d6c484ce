package report

import (
	"strings"

	"github.com/pgdyno/pgdyno/internal/text"
)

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
