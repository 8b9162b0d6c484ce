//go:build linux

package main

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestAnUnloggedTableHasNoAnswerOnAStandby(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), "")
	r.db = pgtest.Start(t, pgtest.Default, pgtest.Settings{"autovacuum": "off"}).Database(t)
	r.db.Exec(`CREATE TABLE logged (id int PRIMARY KEY);
		CREATE UNLOGGED TABLE analysed (id int PRIMARY KEY); INSERT INTO analysed SELECT generate_series(1, 20000); ANALYZE analysed;
		CREATE UNLOGGED TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh TABLE analysed;` + noteFiles)
	standby := r.db.Standby(nil).Conninfo()

	ended := r.exits(3, "run", "--name", "s", "--source", standby, "--indexes-of", "*", "--fail-over", "disk=1GB", "--format", "make", "-o", r.folder)
	pgtest.Contains(t, ended.stderr.String(), "no answer for analysed_pkey: its table is unlogged", "no answer for fresh_pkey")
	pgtest.Contains(t, ended.stdout.String(), "1 index of unknown size", "public.fresh for an unknown time")
	r.store.Expect("analysed_pkey|rough|t\nfresh_pkey|unknown|\nlogged_pkey|rough|t", `SELECT subject, basis, seconds > 0 FROM pgdyno.schedule('s') ORDER BY 1`)
	r.store.Expect(r.db.Text(`SELECT pg_relation_size('analysed_pkey')`), `SELECT index_bytes FROM pgdyno.indexes('s') WHERE subject = 'analysed_pkey'`)
	r.make(true)
	r.db.Expect("", notRebuilt)

	for _, question := range [][]string{
		{"--index", "fresh_pkey"},
		{"--ddl-file", writeFile(t, "V2__index.sql", "CREATE INDEX ON fresh (id);"), "--fail-over", "disk=1GB"},
	} {
		refused := r.exits(2, with(question, "run", "--source", standby)...)
		pgtest.Contains(t, refused.stderr.String(), "public.fresh is unlogged, and so cannot be read on a standby", "Use the primary")
	}
}
