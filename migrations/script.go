package migrations

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/pgdyno/pgdyno/sql"
)

const scriptHead = `-- Installs a pgdyno store of revision %[1]d in this database, or upgrades one to it:
--
--   psql --dbname DATABASE --file THIS_FILE
--
-- It takes the CREATE privilege on the database, and may be run again.

\set ON_ERROR_STOP on
\set QUIET on
SET client_encoding = UTF8;
SET client_min_messages = warning;
SET standard_conforming_strings = on;
SET search_path = pg_catalog, pg_temp;
SET exit_on_error = off;
SET array_nulls = on;
SET statement_timeout = 0;
SET lock_timeout = 0;

DO $$ BEGIN
    PERFORM pg_advisory_lock(%[3]s);
    IF to_regprocedure('pgdyno.version()') IS NOT NULL THEN
        IF (SELECT revision > %[1]d OR migration > %[2]d FROM pgdyno.version()) THEN
            RAISE 'the store was installed by a newer pgdyno; use that one''s script';
        END IF;
    END IF;
END $$;
`

// River's table of versions comes with its first migration, and gains the column "line" with its fifth.
const riverStep = `
DO $step$ BEGIN
    IF to_regclass('%[1]s.river_migration') IS NOT NULL THEN
        IF EXISTS (SELECT FROM %[1]s.river_migration WHERE version = %[2]d) THEN
            RETURN;
        END IF;
    END IF;
    EXECUTE $migration$
%[3]s
$migration$;
    INSERT INTO %[1]s.river_migration %[4]s;
END $step$;
`

const ownStep = `
DO $step$ BEGIN
    IF (SELECT version FROM %[1]s) < %[2]d THEN
        EXECUTE $migration$
%[3]s
$migration$;
        UPDATE %[1]s SET version = %[2]d;
    END IF;
END $step$;
`

// Script returns a script for psql that does what Migrate does.
func Script() (string, error) {
	river, err := rivermigrate.New(riverpgxv5.New(nil), &rivermigrate.Config{Schema: RiverSchema})
	if err != nil {
		return "", err
	}
	own, err := fs.Glob(files, "*.sql")
	if err != nil {
		return "", err
	}

	script := fmt.Sprintf(scriptHead, sql.Revision, len(own), installLock) + createSchemas
	// Each in a transaction of its own: one adds a value to an enum, and a later one uses it.
	for _, m := range river.AllVersions() {
		row := fmt.Sprintf("(line, version) VALUES ('main', %d)", m.Version)
		if m.Version < 5 {
			row = fmt.Sprintf("(version) VALUES (%d)", m.Version)
		}
		script += fmt.Sprintf(riverStep, RiverSchema, m.Version, strings.ReplaceAll(m.SQLUp, "/* TEMPLATE: schema */", RiverSchema+"."), row)
	}
	script += fmt.Sprintf("\nBEGIN;\nCREATE TABLE IF NOT EXISTS %[1]s (version int4 NOT NULL);\nINSERT INTO %[1]s SELECT 0 WHERE NOT EXISTS (TABLE %[1]s);\n", versionTable)
	script += sql.Retire()
	for i, name := range own {
		migration, err := files.ReadFile(name)
		if err != nil {
			return "", err
		}
		script += fmt.Sprintf(ownStep, versionTable, i+1, migration)
	}
	return script + "\n" + installCode() + fmt.Sprintf("COMMIT;\nDO $$ BEGIN PERFORM pg_advisory_unlock(%s); END $$;\nRESET role;\n", installLock), nil
}
