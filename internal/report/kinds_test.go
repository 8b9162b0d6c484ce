package report_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var kindOfSweep = regexp.MustCompile(`\b[Ii]s(Migration|Listing|Contest|Rehearsal)\b|\bis_migration\b|\.Which [!=]= ""`)

// Only the planner, in SQL, knows what kind of question was asked. Go goes by the facts that a sweep has.
func TestNoGoCodeAsksForTheKindOfSweep(t *testing.T) {
	project, read := os.DirFS("../.."), 0
	pgtest.Must(t, fs.WalkDir(project, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(project, path)
		if found := kindOfSweep.Find(source); found != nil {
			t.Errorf("%s has %s", path, found)
		}
		read++
		return err
	}))
	if read == 0 {
		t.Error("no file was read")
	}
}
