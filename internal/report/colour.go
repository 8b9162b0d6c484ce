package report

import (
	"regexp"
	"strings"
)

var (
	headingLine = regexp.MustCompile(`^(Recommendations?( so far \(\w+\))?|What differs|Gate|Warnings( about the [a-z ]+)?)$`)
	pickedLine  = regexp.MustCompile(`^( >|>=)  `)
)

// Colour gives a text report bold headings and a green row for each pick. They add no meaning.
func Colour(report string) string {
	lines := strings.Split(report, "\n")
	for i, line := range lines {
		if headingLine.MatchString(line) {
			lines[i] = "\x1b[1m" + line + "\x1b[0m"
		} else if pickedLine.MatchString(line) {
			lines[i] = "\x1b[32m" + line + "\x1b[0m"
		}
	}
	return strings.Join(lines, "\n")
}
