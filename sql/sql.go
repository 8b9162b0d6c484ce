// Package sql holds the store's functions and views, each in its one current definition.
//
//	input/     reading and refusing what users give
//	plan/      from a question to datasets, subjects and candidates
//	target/    routines whose bodies run on a target
//	steps/     what runners call: scheduling, each kind of step, recovery
//	analysis/  statistics, the choice, warnings, progress
//	forecast/  the model of a build's time and bytes at other sizes
//	runbook/   the statements for the real table, and what each blocks
//	api/       the public functions
//	views/     the public views
//
// The files at the top come last: the comments of the views' columns, and the privileges.
package sql

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"strings"
	"sync"
)

// Revision orders the editions of this package, so that an older binary never installs its code
// over a newer one's. Raise it in the first change to a .sql file after a release.
const Revision = 3

//go:embed */*.sql *.sql
var files embed.FS

// Views need the functions that they call. Functions need nothing: their bodies are not checked yet.
var installOrder = []string{"input/*", "plan/*", "target/*", "steps/*", "analysis/*", "forecast/*", "runbook/*", "api/*", "views/*", "*.sql"}

// Script returns the statements that install or replace all code. Run them in one transaction.
var Script = sync.OnceValue(func() string {
	var script strings.Builder
	script.WriteString("SET LOCAL check_function_bodies = off;\n")
	for _, pattern := range installOrder {
		// Embedded files and constant patterns cannot fail.
		names, _ := fs.Glob(files, pattern)
		for _, name := range names {
			text, _ := files.ReadFile(name)
			script.WriteString("\n" + strings.ReplaceAll(string(text), "\r\n", "\n"))
		}
	}
	return script.String()
})

// Checksum identifies the text of Script.
func Checksum() string {
	sum := sha256.Sum256([]byte(Script()))
	return hex.EncodeToString(sum[:8])
}
