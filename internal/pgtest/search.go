package pgtest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// FilesWith lists the files under a folder that hold any of the words, by their paths within it.
func FilesWith(t testing.TB, folder string, words ...string) (found []string) {
	t.Helper()
	Must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(content, []byte(word)) }) {
			found = append(found, path[len(folder)+1:])
		}
		// A running server removes files.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return found
}
