package pgtest

import (
	"compress/gzip"
	"io"
	"os"
)

// RestoreSnapshot runs a dump that is packed with gzip.
func (db *DB) RestoreSnapshot(path string) {
	db.t.Helper()
	file, err := os.Open(path)
	Must(db.t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	Must(db.t, err)
	script, err := io.ReadAll(unpacked)
	Must(db.t, err)
	db.Restore(string(script))
}
