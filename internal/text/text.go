// Package text puts figures and users' words on a terminal.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean makes words that came from a user or a server safe to print: no control codes, one line.
func Clean(words string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || r == '\r':
			return ' '
		case isCode(r):
			return unicode.ReplacementChar
		}
		return r
	}, words)
}

func isCode(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// CleanLines is Clean that keeps line feeds and tabs, which in a statement can be part of a value.
func CleanLines(words string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && isCode(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.NewReplacer("\r\n", "\n", "\r", " ").Replace(words))
}

// CleanJSON escapes the control codes that JSON lets stand in strings. Its meaning stays.
func CleanJSON(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if r > ' ' && isCode(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Abridge keeps both ends of a message that quotes a long input.
func Abridge(message string) string {
	const end = 300
	if runes := []rune(message); len(runes) > 3*end {
		return string(runes[:end]) + " ... " + string(runes[len(runes)-end:])
	}
	return message
}

// Width counts columns as characters.
func Width(words string) int { return utf8.RuneCountInString(words) }

// Shorten cuts words to width.
func Shorten(words string, width int) string {
	if Width(words) <= width {
		return words
	}
	return string([]rune(words)[:max(0, width-1)]) + "…"
}

// Wrap cleans words and breaks them into lines of at most width: the first after first, the others
// after indent.
func Wrap(words, first, indent string, width int) string {
	var out strings.Builder
	line, empty := first, true
	for word := range strings.FieldsSeq(Clean(words)) {
		if !empty && Width(line)+1+Width(word) > width {
			out.WriteString(line + "\n")
			line, empty = indent, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
		for runes := []rune(line); len(runes) > width; runes = []rune(line) {
			out.WriteString(string(runes[:width]) + "\n")
			line = indent + string(runes[width:])
		}
	}
	return out.String() + line + "\n"
}

// Table aligns cells in columns: to the left where align has an 'l', else to the right.
func Table(indent, align string, rows [][]string) string {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], Width(cell))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Pad(Clean(cell), widths[i], align[i] == 'l')
		}
		out.WriteString(strings.TrimRight(indent+strings.Join(cells, "  "), " ") + "\n")
	}
	return out.String()
}

// Pad fills a cell up to width.
func Pad(cell string, width int, left bool) string {
	padding := strings.Repeat(" ", width-Width(cell))
	if left {
		return cell + padding
	}
	return padding + cell
}

// ShellWord quotes a name for a command that the user will paste.
func ShellWord(name string) string {
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	if strings.HasPrefix(strings.TrimPrefix(name, "'"), "-") {
		return "-- " + name
	}
	return name
}
