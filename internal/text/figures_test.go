package text_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/text"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The store writes figures into its sentences, for psql too, and a report sets its tables beside those.
func TestFiguresReadAsTheStoresDo(t *testing.T) {
	db := pgtest.Store(t)
	const (
		times = `SELECT (n * 10::numeric ^ power)::float8 FROM generate_series(0, 1300, 5) n, generate_series(-4, 2) power
			UNION ALL VALUES (9.995), (99.95), (599.9), (7199.9), (7200)`
		sizes = `SELECT (n * 2 ^ power)::bigint + nudge FROM generate_series(1, 1100, 7) n, generate_series(0, 42, 4) power, generate_series(-1, 0) nudge`
	)
	for _, format := range []struct {
		function, values string
		inGo             func(float64) string
	}{
		{"seconds", times, text.Span},
		{"milliseconds", times, text.Milliseconds},
		{"show_recall", `SELECT n / 2000::float8 FROM generate_series(0, 2000) n`, text.Recall},
		{"size", sizes, func(n float64) string { return text.Bytes(int64(n)) }},
		{"grouped", sizes, func(n float64) string { return text.Count(int64(n)) }},
	} {
		for _, row := range db.Column(`SELECT value || '=' || _pgdyno.` + format.function + `(value) FROM (` + format.values + `) given (value)`) {
			given, want, _ := strings.Cut(row, "=")
			value, err := strconv.ParseFloat(given, 64)
			pgtest.Must(t, err)
			if got := format.inGo(value); got != want {
				t.Errorf("%s(%s) is %s in the store, and %s in Go", format.function, given, want, got)
			}
		}
	}
}
