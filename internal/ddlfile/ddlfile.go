// Package ddlfile turns migration files into the argument ddl. The store reads the SQL: see sql/ddl/.
package ddlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/text"
)

// MaxBytes is the size limit of all of a migration's files together.
const MaxBytes = 1 << 20

// fileMark is _pgdyno.file_mark().
const fileMark = "-- pgdyno file: "

// Migration is the files that were added, in their order.
type Migration struct {
	ddl   strings.Builder
	bytes int
}

// Add reads one file. name stands in errors and in the report.
func (m *Migration) Add(name string, file io.Reader) error {
	decoded := transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	sql, err := io.ReadAll(io.LimitReader(decoded, int64(MaxBytes-m.bytes+1)))
	if err != nil {
		return hint.With(fmt.Errorf("cannot read the migration: %w", err), "Give each file of SQL a --ddl-file of its own.")
	}
	if m.bytes += len(sql); m.bytes > MaxBytes {
		return hint.With(fmt.Errorf("with %s the migration is larger than 1MB, the limit", name),
			"Leave out its data, as pg_dump --schema-only does, or rehearse it in parts.")
	}
	for i, line := range bytes.Split(sql, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return hint.With(fmt.Errorf("%s, line %d: this is not UTF-8, nor UTF-16 with a byte order mark", name, i+1),
				"Save the file as UTF-8, or convert it with iconv.")
		}
	}
	fmt.Fprintf(&m.ddl, "%s%s\n%s\n", fileMark, text.Clean(strings.ToValidUTF8(name, "?")), sql)
	return nil
}

// Flyway and Diesel have this setting in a file beside the migration's. The store reads it as a comment.
var unwrapped = regexp.MustCompile(`(?m)^\s*(executeInTransaction|run_in_transaction)\s*=\s*false\b`)

// AddSettingsOf follows Add for a file that has a path.
func (m *Migration) AddSettingsOf(path string) error {
	beside := path + ".conf"
	if filepath.Base(path) == "up.sql" {
		beside = filepath.Join(filepath.Dir(path), "metadata.toml")
	}
	settings, err := os.ReadFile(beside)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the settings of the migration: %w", err)
	}
	if found := unwrapped.FindSubmatch(bytes.TrimPrefix(settings, []byte("\uFEFF"))); found != nil {
		fmt.Fprintf(&m.ddl, "-- %s=false\n", found[1])
	}
	return nil
}

// String is the value of ddl.
func (m *Migration) String() string { return m.ddl.String() }
