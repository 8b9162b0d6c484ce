// Package text puts figures and users' words on a terminal.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Unknown stands for a NULL.
const Unknown = "-"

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

// Maybe formats a value that may be unknown.
func Maybe[T any](value *T, format func(T) string) string {
	if value == nil {
		return Unknown
	}
	return format(*value)
}

// Count groups thousands.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Bytes uses PostgreSQL's units, which go by 1024.
func Bytes(n int64) string {
	value, units := float64(n), []string{"B", "kB", "MB", "GB", "TB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f%s", value, units[0])
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[0]
}

// Seconds keeps about three digits, which is more than the noise leaves.
func Seconds(seconds float64) string {
	decimals := 0
	for limit := 100.0; seconds < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(seconds, 'f', decimals, 64)
}

// Unit is the one in which a time reads best, with its size in seconds.
func Unit(seconds float64) (name string, size float64) {
	switch {
	case seconds < 600:
		return "s", 1
	case seconds < 7200:
		return "min", 60
	}
	return "h", 3600
}

// Span is a time with its unit.
func Span(seconds float64) string {
	name, size := Unit(seconds)
	return Seconds(seconds/size) + " " + name
}

// Estimate is a time with its range, to the two digits that it is good for: "9 min (5 to 25)".
func Estimate(seconds, low, high float64) string {
	name, size := "s", 1.0
	if seconds >= 5400 {
		name, size = "h", 3600
	} else if seconds >= 100 {
		name, size = "min", 60
	}
	twoDigits := func(seconds float64) string {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(seconds/size, 'g', 2, 64), 64) // it reads what it wrote
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return fmt.Sprintf("%s %s (%s to %s)", twoDigits(seconds), name, twoDigits(low), twoDigits(high))
}

// Duration is to the second.
func Duration(d time.Duration) string { return d.Round(time.Second).String() }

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
