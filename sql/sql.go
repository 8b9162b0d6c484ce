// Package sql holds the store's functions and views, each in its one current definition.
//
// A folder may call itself and those above it. A test insists on that, and that only input/, ddl/,
// twin/ and plan/ ask what kind of question a sweep is.
//
//	input/     reading, refusing and quoting what users give
//	ddl/       reading a migration into statements, in their tool's transactions
//	facts/     looking up the rows of the model, and what follows from one row
//	methods/   the traits of each index method, and what follows from them
//	target/    routines whose bodies run on a target or a source, most while a sweep is planned
//	twin/      what a twin is made of, and how a migration is run and observed in one
//	plan/      from a question to sources, subjects, series and candidates
//	analysis/  statistics of trials, and the choice among candidates
//	forecast/  the model of a build's time and bytes at other sizes
//	contest/   the choice among definitions, by query time, recall and size
//	answer/    a subject's answer: decided once, kept, and read by all that follows
//	runbook/   the statements for one subject or one migration, and what each blocks
//	schedule/  many builds side by side: their order, settings and total
//	script/    a whole sweep's statements: in order, in sum, and for psql
//	gate/      whether the real run stays within limits
//	steps/     what runners call: scheduling, orders and reports, recovery
//	status/    warnings and progress
//	api/       the public functions
//	views/     the public views
//
// A folder's *types.sql have the types that its functions pass around. install/ takes one edition's
// code away and fits the next one's into its place.
package sql

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"sync"
)

// Revision orders the editions of this package, so that an older binary never installs its code
// over a newer one's. Raise it in the first change to a .sql file after a release.
const Revision = 12

//go:embed */*.sql
var files embed.FS

var folders = []string{
	"input", "ddl", "facts", "methods", "target", "twin", "plan", "analysis", "forecast", "contest",
	"answer", "runbook", "schedule", "script", "gate", "steps", "status", "api", "views",
}

// Embedded files and constant patterns cannot fail.
func read(name string) string {
	text, _ := files.ReadFile(name)
	return "\n" + strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Functions need only their types: their bodies are not checked yet.
var code = sync.OnceValue(func() string {
	var types, rest strings.Builder
	for _, folder := range folders {
		names, _ := fs.Glob(files, path.Join(folder, "*.sql"))
		for _, name := range names {
			if strings.HasSuffix(name, "types.sql") {
				types.WriteString(read(name))
			} else {
				rest.WriteString(read(name))
			}
		}
	}
	return types.String() + rest.String()
})

func publicNames(kind string) string {
	var names []string
	for _, match := range regexp.MustCompile(`CREATE (?:OR REPLACE )?`+kind+` pgdyno\.(\w+)`).FindAllStringSubmatch(code(), -1) {
		names = append(names, match[1])
	}
	return "{" + strings.Join(names, ",") + "}"
}

// Retire returns the statements that take the installed code away, and leave users' own views in
// place. Run them, then any migrations, and then Script, all in one transaction.
func Retire() string {
	return fmt.Sprintf("SET LOCAL pgdyno.public_views = '%s';", publicNames("VIEW")) + read("install/retire.sql")
}

// Script returns the statements that install all code. In a store that has some, Retire comes first.
var Script = sync.OnceValue(func() string {
	return fmt.Sprintf("SET LOCAL check_function_bodies = off;\nSET LOCAL pgdyno.public_functions = '%s';", publicNames("FUNCTION")) +
		read("install/put_aside.sql") + code() + read("install/replace.sql") + read("install/user_views.sql") +
		read("install/privileges.sql")
})

// Checksum identifies the text of Script.
func Checksum() string { return checksum() }

var checksum = sync.OnceValue(func() string {
	sum := sha256.Sum256([]byte(Script()))
	return hex.EncodeToString(sum[:8])
})
