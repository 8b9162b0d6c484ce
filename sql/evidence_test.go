package sql_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestTimesThatCannotBeTrusted(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	const sound = `{"start": {"at": "2030-01-01 00:00:00+00"}, "stop": {"at": "2030-01-01 00:01:40+00"}, "runner_seconds": 100.01,
		"table_is_intact": true, "index_is_valid": true, "trace": {"lines": 5000, "sorts_per_table": 2}, "watched": {"frozen_seconds": 0}}`
	for change, want := range map[string]string{
		`{}`:                                   "",
		`{"watched": {"frozen_seconds": 1.5}}`: "",
		`{"watched": {"frozen_seconds": 9}, "trace": {"lines": 5}}`: "",
		`{"watched": {"frozen_seconds": 9}}`:                        "the runner stood still, and the build may have waited for it",
		`{"runner_seconds": 40}`:                                    "the server's clock jumped, or the machine slept",
		`{"stop": {"at": "2029-12-31 23:59:00+00"}}`:                "the server's clock jumped, or the machine slept",
		`{"table_is_intact": false}`:                                "the scratch table was changed during the build",
		`{"index_is_valid": false}`:                                 "the index was missing or invalid after the build",
	} {
		db.Expect(want, `SELECT _pgdyno.spoiled_by(jsonb_populate_record(NULL::_pgdyno.build_report, $1::jsonb || $2::jsonb))`, sound, change)
	}
}
