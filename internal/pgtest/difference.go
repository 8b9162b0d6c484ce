package pgtest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// ExpectSameLines shows where a long text differs from the wanted one.
func ExpectSameLines(t testing.TB, what, want, got string) {
	t.Helper()
	if difference := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); difference != "" {
		t.Errorf("%s differs (-want +got):\n%s", what, difference)
	}
}
