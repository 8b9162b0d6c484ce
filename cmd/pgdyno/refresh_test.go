//go:build linux

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// After the upgrade, numbers sort by their value, and the small letter of I has no dot.
const (
	newLocale = `'tr-u-kn'`
	upgrade   = `UPDATE pg_collation SET colllocale = ` + newLocale + `, collversion = '1.0' WHERE collname = 'own';
		UPDATE pg_database SET datlocale = ` + newLocale + `, datcollversion = '1.0' WHERE datname = current_database()`
	oldVersions = `SELECT count(*) FROM (SELECT collversion FROM pg_collation
		UNION ALL SELECT datcollversion FROM pg_database WHERE datname = current_database()) known WHERE collversion = '1.0'`
)

// upgradedDatabase has the schema, whose rows came before a change of its own collation and of the collation "own".
func upgradedDatabase(t *testing.T, schema string) *pgtest.DB {
	t.Helper()
	db := pgtest.Shared(t, 18).DatabaseWith(t, "LOCALE_PROVIDER icu ICU_LOCALE 'en'")
	db.Exec(`CREATE COLLATION own (provider = icu, locale = 'en');` + schema)
	db.Exec(upgrade)
	db.Close()
	return db
}

func upgraded(t *testing.T, schema string) rebuild {
	t.Helper()
	r := newRebuild(t, pgtest.Shared(t, 18), "")
	r.db = upgradedDatabase(t, schema)
	return r
}

func TestAfterARefreshEveryIndexAnswersAsAScanDoes(t *testing.T) {
	t.Parallel()
	r := upgraded(t, `
		CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION btree_gin;
		CREATE FUNCTION fold(bytea) RETURNS bytea IMMUTABLE LANGUAGE plpgsql
			AS $$ BEGIN RETURN lower(encode($1, 'escape') COLLATE public.own)::bytea; END $$;
		CREATE FUNCTION folded(bytea, bytea) RETURNS bytea IMMUTABLE RETURN fold($1) || $2;
		CREATE OPERATOR ### (LEFTARG = bytea, RIGHTARG = bytea, FUNCTION = folded);
		CREATE TABLE t AS SELECT word, word::bytea AS raw, hstore(word, '') AS tags, ARRAY[word] AS words, to_jsonb(word) AS doc,
		                         ARRAY[(word COLLATE "C")::citext] AS names
		                  FROM generate_series(1, 600) n, concat('I', n) word;
		CREATE INDEX on_word ON t (word);
		CREATE INDEX on_lower ON t USING hash (lower(word));
		CREATE UNIQUE INDEX on_function ON t (fold(raw));
		CREATE INDEX on_operator ON t ((raw ### ''));
		CREATE INDEX on_tags ON t USING gin (tags);
		CREATE INDEX on_words ON t USING gin (words);
		CREATE INDEX on_scalar ON t USING gin ((word || '.'));
		CREATE INDEX on_names ON t USING hash (names);
		CREATE INDEX on_doc ON t (doc);
		CREATE INDEX on_greatest ON t USING hash (greatest(doc, '"I50"'));
		CREATE INDEX on_some ON t (raw) WHERE word < 'I50'`)
	conditions := map[string]string{
		"on_word":     `word = o.word`,
		"on_lower":    `lower(word) = lower(o.word)`,
		"on_function": `fold(raw) = fold(o.raw)`,
		"on_operator": `raw ### '' = o.raw ### ''`,
		"on_tags":     `tags ? o.word`,
		"on_words":    `words @> o.words`,
		"on_scalar":   `word || '.' = o.word || '.'`,
		"on_names":    `names = o.names`,
		"on_doc":      `doc = o.doc`,
		"on_greatest": `greatest(doc, '"I50"') = greatest(o.doc, '"I50"')`,
		"on_some":     `raw = o.raw AND word < 'I50'`,
	}
	// Each row looks itself up.
	lookups := func(index string) string {
		return `SELECT count(*) FROM t o WHERE EXISTS (SELECT FROM t WHERE ` + conditions[index] + ` AND ctid::text = o.ctid::text OFFSET 0)`
	}
	byIndex := func(index string) string {
		r.db.Exec(`SET enable_seqscan = off; SET jit = off`)
		pgtest.Contains(t, r.db.Text(`EXPLAIN `+lookups(index)), " "+index+" ")
		return r.db.Text(lookups(index))
	}
	byScan := map[string]string{}
	for index, condition := range conditions {
		r.db.Exec(`RESET enable_seqscan; SET enable_indexscan = off; SET enable_bitmapscan = off`)
		byScan[index] = r.db.Text(`SELECT count(*) FROM t o WHERE ` + strings.ReplaceAll(condition, "o.", ""))
		r.db.Exec(`RESET ALL`)
		if found := byIndex(index); found == byScan[index] {
			t.Errorf("the upgrade has not harmed %s, which finds all %s rows", index, found)
		}
	}

	r.plan("--which", "collated")
	r.make(true)
	r.make(true, "refresh")
	r.db.Expect("0", oldVersions)
	for index := range conditions {
		if found := byIndex(index); found != byScan[index] {
			t.Errorf("%s finds %s rows, and a scan %s", index, found, byScan[index])
		}
	}
}

func TestRefreshListsTheIndexesAnew(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TABLE t (id int, word text); CREATE INDEX kept ON t (word); CREATE INDEX old_name ON t (lower(word));
		INSERT INTO t VALUES (1, 'a'), (2, 'a');`
	r := upgraded(t, schema)
	other := r
	other.db = upgradedDatabase(t, schema+`CREATE INDEX only_here ON t (upper(word))`)
	r.plan("--which", "collated", "--concurrently")

	other.make(true)
	pgtest.Contains(t, other.make(false, "refresh"), "has not rebuilt: 1", "public.only_here", "make unplanned")
	other.db.Expect("2", oldVersions)

	r.db.Exec(`ALTER INDEX old_name RENAME TO new_name; CREATE INDEX "it's %s" ON t (upper(word)); CREATE INDEX on_bytes ON t (id);
		ALTER TABLE t ADD CONSTRAINT apart EXCLUDE (id WITH =, word WITH =);
		CREATE INDEX twice ON t (word); UPDATE pg_index SET indisunique = true WHERE indexrelid = 'twice'::regclass;` + noteFiles)
	script := regexp.MustCompile(`indexes/public_old_name-\w+\.sql`).FindString(r.make(false))
	pgtest.Must(t, os.Remove(filepath.Join(r.folder, script)))
	r.make(true)
	pgtest.Contains(t, r.make(false, "refresh"), "has not rebuilt: 4", "public.new_name", `public."it's %s"`, "public.apart")
	if r.db.Text(oldVersions) != "2" {
		t.Fatal("a version was recorded")
	}

	pgtest.Contains(t, r.make(false, "unplanned"), "Rebuilt new_name", "could not create unique index", "run make unplanned again")
	pgtest.Contains(t, r.make(false, "check"), "has not rebuilt: 1")
	r.db.Expect("on_bytes,twice", notRebuilt)
	r.db.Exec(`DELETE FROM t WHERE id = 2;` + noteFiles)
	r.make(true, "unplanned")
	r.db.Expect("twice", rebuilt)
	r.db.Expect("0", `SELECT count(*) FROM pg_index WHERE NOT indisvalid`)
	r.make(true, "refresh")
	r.db.Expect("0", oldVersions)
}

func TestRefreshRefusesRowsThatNoLongerFit(t *testing.T) {
	t.Parallel()
	r := upgraded(t, `
		CREATE TABLE parted (word text) PARTITION BY RANGE (word COLLATE own);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO ('50'); CREATE TABLE high PARTITION OF parted DEFAULT;
		INSERT INTO parted VALUES ('1'), ('100'), ('6'), ('7');
		CREATE FUNCTION is_low(word text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
			IF current_user = 'postgres' AND current_setting('application_name') = 'pgdyno plan' THEN RAISE 'a superuser ran it'; END IF;
			RETURN word < '50'; END $$;
		CREATE TABLE checked (word text CHECK (is_low(word))); INSERT INTO checked VALUES ('1'), ('100');
		CREATE TABLE computed (word text, small varchar(9) GENERATED ALWAYS AS (lower(word)) STORED); INSERT INTO computed VALUES ('A'), ('I');
		ALTER TABLE computed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE DOMAIN low_word AS text CHECK (VALUE < '50'); CREATE TYPE span AS RANGE (subtype = text, collation = own);
		CREATE TABLE typed (words low_word[], span span); INSERT INTO typed VALUES ('{100}', '[100,50]')`)
	r.db.Exec(`ALTER TABLE checked OWNER TO ` + r.db.NewRole("").User + `; ALTER TABLE computed OWNER TO ` + r.db.NewRole("").User)
	r.plan("--which", "collated")
	r.make(true)
	refusal := r.make(false, "refresh")
	pgtest.Contains(t, refusal,
		"Rows of public.low that lie outside the bounds of their partition: 1.",
		"Rows of public.high that lie outside the bounds of their partition: 2.",
		"Rows of public.checked that fail the constraint checked_word_check: 1.",
		"Rows of public.computed that have an outdated value in the generated column small: 1.",
		"Rows of public.typed have a value in words that its type no longer takes",
		"Rows of public.typed have a value in span that its type no longer takes")
	r.db.Expect("2", oldVersions)
	var found []string
	for _, query := range regexp.MustCompile(`SELECT \* FROM ONLY .*`).FindAllString(refusal, -1) {
		found = append(found, r.db.Column(query)...)
	}
	if got := strings.Join(found, " "); got != "100 6 7 100 I|i" {
		t.Errorf("the queries find %s", got)
	}

	r.db.Exec(`WITH moved AS (DELETE FROM low RETURNING *) INSERT INTO parted TABLE moved;
		WITH moved AS (DELETE FROM high RETURNING *) INSERT INTO parted TABLE moved;
		UPDATE computed SET word = word; DELETE FROM checked WHERE word = '100'; UPDATE typed SET words = '{1}', span = '[50,100]'`)
	r.make(true, "check")
	r.make(true, "refresh")
	r.db.Expect("0", oldVersions)
}

// The new locale knows more capitals, and has no version to record.
func TestARebuildIsCheckedOnTheOldestServer(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, 14), `CREATE COLLATION own (locale = 'C');
		CREATE TABLE t (word text COLLATE own PRIMARY KEY CHECK (word = lower(word))); INSERT INTO t VALUES ('É');
		UPDATE pg_collation SET collcollate = 'C.UTF-8', collctype = 'C.UTF-8' WHERE collname = 'own'`)
	r.plan("--which", "collated")
	r.db.Exec(`CREATE INDEX late ON t (lower(word))`)
	pgtest.Contains(t, r.make(true), "make check")
	pgtest.Contains(t, r.make(false, "check"), "public.late")
	pgtest.Contains(t, r.make(true, "unplanned"), "Rebuilt late")
	pgtest.Contains(t, r.make(false, "check"), "fail the constraint t_word_check: 1.")
	r.db.Exec(`DELETE FROM t`)
	r.make(true, "check")
}

func TestWhatMakeDidBeforeAnUpgradeDoesNotCount(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, 18), `CREATE TABLE t (id int PRIMARY KEY)`)
	r.plan()
	r.make(true)
	// That locale has a version of its own.
	r.db.Exec(`UPDATE pg_collation SET colllocale = 'pl' WHERE oid = (SELECT min(oid) FROM pg_collation WHERE collprovider = 'i');` + noteFiles)
	r.make(true)
	r.db.Expect("t_pkey", rebuilt)
}
