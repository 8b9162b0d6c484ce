package localserver

import (
	"os"
	"regexp"
	"slices"
)

// What a server needs to find its programs, libraries, locales and time zone, on Unix and on Windows.
var neededVariable = regexp.MustCompile(`(?i)^(` +
	`PATH|(DY)?LD_\w*LIBRARY_PATH|TMPDIR|TZ|TZDIR|LANG|LANGUAGE|LC_[A-Z]+|LOCPATH|LOCALE_ARCHIVE|ICU_DATA|` +
	`SystemRoot|SystemDrive|ComSpec|PATHEXT|TEMP|TMP)=`)

// environment leaves out all else, since the server outlives the command and any variable may hold a secret.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !neededVariable.MatchString(variable) })
}
