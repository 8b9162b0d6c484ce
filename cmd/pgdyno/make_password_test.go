//go:build linux

package main

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMakePutsNoPasswordInArgumentsOrFiles(t *testing.T) {
	t.Parallel()
	const marker = "s3cret"
	const password = marker + ` '\@/:?&=%41$x*é`
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), `CREATE TABLE t (id int PRIMARY KEY)`)
	owner := r.db.NewRole("")
	r.db.Exec(`ALTER TABLE t OWNER TO ` + owner.User + `; ALTER ROLE ` + owner.User + ` PASSWORD $p$` + password + `$p$`)
	r.plan()

	// The psql that make finds first notes the arguments of itself and of those above it, up to the make that was typed.
	arguments := filepath.Join(t.TempDir(), "arguments")
	psql := writeFile(t, "psql", fmt.Sprintf(`#!/bin/sh
		pid=$$
		while read -r _ _ _ parent _ </proc/$pid/stat && [ $parent != %d ]; do cat /proc/$pid/cmdline >>'%s'; pid=$parent; done
		exec '%s' "$@"`, os.Getpid(), arguments, r.db.Server.Binaries.Program("psql")))
	pgtest.Must(t, os.Chmod(psql, 0o755))
	run := func(conninfo string) (string, error) {
		pgtest.Must(t, os.RemoveAll(filepath.Join(r.folder, "state")))
		command := exec.CommandContext(t.Context(), "make", "-C", r.folder, "DB="+conninfo)
		command.Env = append(os.Environ(), "PATH="+filepath.Dir(psql)+":"+os.Getenv("PATH"), "PGPASSWORD=wrong",
			"PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", r.db.Server.Port()))
		output, err := command.CombinedOutput()
		if found, _ := exec.CommandContext(t.Context(), "grep", "-rl", marker, r.folder, arguments).Output(); len(found) > 0 || strings.Contains(string(output), marker) {
			t.Fatalf("with %s, the password is in %s or in:\n%s", conninfo, found, output)
		}
		return string(output), err
	}

	// The server asks for a password on loopback.
	encoded := strings.ReplaceAll(url.QueryEscape(password), "+", "%20")
	escaped := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(password)
	address := fmt.Sprintf("127.0.0.1:%d/%s", r.db.Server.Port(), r.db.Name)
	keywords := fmt.Sprintf("host=127.0.0.1 port = %d user='%s' dbname=%s", r.db.Server.Port(), owner.User, r.db.Name)
	for _, conninfo := range []string{
		"postgres://" + owner.User + ":" + encoded + "@" + address,
		"postgresql://" + address + "?password=" + encoded + "&user=" + owner.User,
		"postgres://" + owner.User + ":old-" + marker + "@" + address + "?sslmode=disable&pass%77ord=" + encoded,
		"password = '" + escaped + "'" + keywords,
		keywords + " application_name='a password=b'\tpassword=" + strings.ReplaceAll(escaped, " ", `\ `),
	} {
		if output, err := run(conninfo); err != nil {
			t.Errorf("with %s: %v\n%s", conninfo, err, output)
		}
	}
	pgtest.Contains(t, readFile(t, arguments), "--dbname=postgres://"+owner.User+"@"+address, "run.sh\x00build", "tasks")

	for conninfo, words := range map[string]string{
		keywords:                                           "password authentication failed",
		keywords + " sslpassword=" + marker:                "service file",
		keywords + " PASSWORD=" + marker:                   "small letters",
		keywords + " password='" + marker:                  "not closed",
		keywords + " password=a " + marker:                 "has no value",
		"postgres://u:a@" + marker + "@" + address:         "%40",
		"postgres://127.0.0.1:" + marker + "/a@" + address: "%2F",
		"postgres://u:" + marker + "%@" + address:          "%25",
		"postgresql+pg://u:" + marker + "@" + address:      "begin with postgres://",
	} {
		output, err := run(conninfo)
		if pgtest.Contains(t, output, words); err == nil {
			t.Errorf("%s was accepted", conninfo)
		}
	}
}
