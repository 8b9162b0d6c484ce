package timed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// Each function reads a table whenever it is called, which no statement's plan shows.
const visits = `
	CREATE TABLE visit AS SELECT n AS id, n % 500 AS page, n % 200 AS city, 0 AS peers FROM generate_series(1, 16000) n;
	ALTER TABLE visit ADD PRIMARY KEY (id); CREATE INDEX ON visit (city);
	CREATE TABLE click AS SELECT id AS visit_id, page, peers FROM visit;
	ALTER TABLE click ADD FOREIGN KEY (visit_id) REFERENCES visit ON DELETE CASCADE;
	CREATE TABLE cart AS SELECT id, page FROM visit; ALTER TABLE cart ADD PRIMARY KEY (id);
	CREATE TABLE sale AS SELECT id AS cart_id FROM cart WHERE page >= 50;
	ALTER TABLE sale ADD FOREIGN KEY (cart_id) REFERENCES cart DEFERRABLE INITIALLY DEFERRED;
	CREATE TABLE hit (page int, peers int) PARTITION BY HASH (page);
	DO $$ BEGIN FOR part IN 0..7 LOOP
		EXECUTE format('CREATE TABLE hit_%s PARTITION OF hit FOR VALUES WITH (MODULUS 8, REMAINDER %1$s)', part);
	END LOOP; END $$;
	INSERT INTO hit SELECT page, peers FROM visit;
	CREATE TABLE version AS SELECT 1 AS number;
	CREATE FUNCTION by_key(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT page FROM visit WHERE id = $1); END';
	CREATE FUNCTION by_scan(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM visit WHERE page = $1); END';
	CREATE FUNCTION by_index(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM visit WHERE city = $1); END';
	CREATE FUNCTION by_partition(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM hit WHERE page = $1); END';
	CREATE FUNCTION by_copy(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM copied WHERE page = $1); END';
	ANALYZE`

// setTimes gives each round the seconds of an expression, as on a machine without noise.
func (s shop) setTimes(seconds string) {
	s.store.Exec(`CREATE OR REPLACE FUNCTION set_time() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN NEW.seconds := ` + seconds + `; RETURN NEW; END $$;
		CREATE OR REPLACE TRIGGER set_time BEFORE INSERT ON _pgdyno.timing FOR EACH ROW EXECUTE FUNCTION set_time()`)
}

// expectGrowingReads rehearses statements, one to a line. Only those marked "-- rereads TABLE" are to have no answer.
func (s shop) expectGrowingReads(sample, statements string) {
	var want []string
	for i, line := range strings.Split(statements, "\n") {
		if _, table, isMarked := strings.Cut(line, "-- rereads "); isMarked {
			want = append(want, fmt.Sprintf("%d|no_answer|its reads of %s do not grow as the rows do, as when it reads that again for each row or batch", i+1, table))
		}
	}
	s.setTimes("NEW.share")
	s.rehearse(statements, `sample => '`+sample+`', seed => 1, `)
	s.store.Expect(strings.Join(want, "\n"), verdicts)
}

func TestReadsThatOutgrowTheRowsAreSeenWhereNoPlanShowsThem(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, visits)
		s.expectGrowingReads("1/6", `UPDATE visit SET peers = by_key(id);
			DO $$ BEGIN FOR part IN 0..49 LOOP UPDATE visit SET peers = 1 WHERE page % 50 = part; END LOOP; END $$;
			DO $$ BEGIN UPDATE visit SET peers = 1; UPDATE hit SET peers = 1 WHERE page = 1; END $$;
			UPDATE visit SET peers = by_scan(page) WHERE page < 50; -- rereads public.visit
			UPDATE visit SET peers = by_index(city); -- rereads public.visit
			UPDATE hit SET peers = by_partition(page) WHERE page < 25; -- rereads public.hit
			CREATE TABLE copied AS SELECT generate_series(1, 200) AS page;
			UPDATE visit SET peers = by_copy(page);
			UPDATE visit SET peers = by_copy(page) + CASE WHEN page < 10 THEN by_scan(page) ELSE 0 END; -- rereads public.visit
			INSERT INTO copied SELECT page FROM visit;
			UPDATE visit SET peers = by_copy(page) WHERE page < 20; -- rereads a new table
			ALTER TABLE visit ALTER peers TYPE bigint;
			DELETE FROM visit WHERE page < 4; -- rereads public.click`)
	})
}

func TestDeferredWorkCountsForTheLastTimedStatement(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, visits)
		s.expectGrowingReads("1/6", `DELETE FROM cart WHERE page < 10; -- rereads public.sale
			BEGIN;
			DELETE FROM cart WHERE page BETWEEN 10 AND 19; -- rereads public.sale
			SET CONSTRAINTS ALL IMMEDIATE;
			SET CONSTRAINTS ALL DEFERRED;
			DELETE FROM cart WHERE page BETWEEN 20 AND 29; -- rereads public.sale
			COMMIT AND CHAIN;
			DELETE FROM cart WHERE page BETWEEN 30 AND 39; -- rereads public.sale
			UPDATE version SET number = number + 1;
			END;
			CREATE INDEX ON sale (cart_id);
			DELETE FROM cart WHERE page < 50;`)

		// The gate would not see the commit's work in a statement that it leaves out. The one that gets that work need
		// not read a sample itself.
		s.source.Exec(`CREATE TABLE country AS SELECT generate_series(1, 5000) AS id; ANALYZE country`)
		for _, statements := range []string{
			"DELETE FROM cart WHERE page < 10;\n-- pgdyno: ignore\nUPDATE visit SET peers = 1;",
			"UPDATE country SET id = id + 1;\n-- pgdyno: ignore\nDELETE FROM cart WHERE page < 10;",
		} {
			s.rehearse("BEGIN;\n"+statements+"\nCOMMIT;\nUPDATE hit SET peers = 1;", `sample => '1/6', `)
			s.store.Expect("2|no_answer|its reads of public.sale do not grow as the rows do, as when it reads that again for each row or batch\n4|ignored|", verdicts)
		}

		// The twin needs no rows for the checks that light statements defer.
		s.expectGrowingReads("1/6", `BEGIN; INSERT INTO cart VALUES (99999, 1); INSERT INTO sale VALUES (99999);
			UPDATE visit SET peers = 1; COMMIT;`)
		s.expectGrowingReads("1/6", `BEGIN; UPDATE hit SET peers = 1; SET CONSTRAINTS sale_cart_id_fkey DEFERRED;
			UPDATE hit SET peers = 2; COMMIT;`)

		s.rehearse("BEGIN;\nDELETE FROM cart WHERE page >= 50;\nUPDATE version SET number = 2;\nCOMMIT;", `sample => '1/6', `)
		s.store.Expect("2|no_answer|it raised SQLSTATE 23503 (a violated foreign key) in the twin, which may be for want of rows or values there", verdicts)
	})
}

// The commit fails only in the twin, which lacks the cart. A rewrite defers no check, so it cannot be the cause.
func TestARewriteKeepsItsAnswerWhenALaterCheckFailsTheCommit(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, visits+`; CREATE TABLE featured AS SELECT 1 AS cart_id;
		ALTER TABLE featured ADD FOREIGN KEY (cart_id) REFERENCES cart DEFERRABLE INITIALLY DEFERRED; ANALYZE featured`)
	s.expectGrowingReads("1/6", `BEGIN;
		ALTER TABLE visit ALTER peers TYPE bigint;
		UPDATE featured SET cart_id = cart_id + 7;
		COMMIT;`)
}

// A sample of a page or two is scanned even where it has an index.
func TestScansOfTinySamplesNeitherHideGrowingReadsNorFailAForeignKey(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, visits)
	s.expectGrowingReads("1/16", `UPDATE visit SET peers = by_key(id) + CASE WHEN page < 50 THEN by_scan(page) ELSE 0 END; -- rereads public.visit`)
	s.expectGrowingReads("1/40", `INSERT INTO click SELECT * FROM click;
		UPDATE visit SET peers = by_scan(page); -- rereads public.visit`)
}

func newPlayers(t *testing.T, players, teams int) shop {
	t.Helper()
	return newSource(t, pgtest.Default, fmt.Sprintf(`
		CREATE TABLE player AS SELECT n AS id, n %% %d AS team, 0 AS mates, repeat('x', 50) AS name FROM generate_series(1, %d) n;
		ALTER TABLE player ADD PRIMARY KEY (id); CREATE INDEX ON player (team);
		CREATE FUNCTION by_key(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT team FROM player WHERE id = $1); END';
		CREATE FUNCTION by_team(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(id) FROM player WHERE team = $1 AND mates >= 0); END';
		ANALYZE`, teams, players))
}

// Each lookup finds 40 rows, and on these samples hardly more than the one that it starts from.
func TestLookupsOfGroupsThatASampleThinsHaveNoAnswer(t *testing.T) {
	t.Parallel()
	s := newPlayers(t, 60000, 1500)
	const byTeam = `UPDATE player SET mates = by_team(team); -- rereads public.player`
	s.expectGrowingReads("1/16", byTeam)
	s.expectGrowingReads("1/16", `UPDATE player SET mates = by_key(id)`)
	// Only the smaller twin is scanned for each row, which makes it the slower.
	s.expectGrowingReads("1/60", byTeam)
}

// Each read of the range by its index finds one more row for each lookup.
func TestLookupsOfThinnedGroupsAreSeenBesideARangeOfKeys(t *testing.T) {
	t.Parallel()
	s := newPlayers(t, 192000, 12000)
	s.expectGrowingReads("1/16", `UPDATE player SET mates = by_team(team) WHERE id <= 12000; -- rereads public.player`)
	s.expectGrowingReads("1/16", `UPDATE player SET mates = by_key(id) WHERE id <= 12000`)
	s.expectGrowingReads("1/16", `DO $$ BEGIN FOR pass IN 1..3 LOOP PERFORM max(name) FROM player WHERE id <= 12000; END LOOP; `+
		`UPDATE player SET mates = by_team(team) WHERE id <= 12000; END $$; -- rereads public.player`)
}

// A sampled row brings its ancestors, so even a single root is there with its share of the tree.
func TestACascadeWithinOneTableIsCountedFromAFewRoots(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TABLE reply AS SELECT n AS id, CASE WHEN n > 20000 THEN 1 + n % 4 END AS parent_id FROM generate_series(1, 40000) n;
		ALTER TABLE reply ADD PRIMARY KEY (id), ADD FOREIGN KEY (parent_id) REFERENCES reply ON DELETE CASCADE;
		CREATE INDEX ON reply (parent_id); ANALYZE`)
	s.setTimes("NEW.share")
	s.rehearse("DELETE FROM reply WHERE id = 1;\nDO $$ BEGIN DELETE FROM reply WHERE id = 2; END $$;", `sample => '1/8', `)
	for _, line := range []string{"1", "2"} {
		expectNear(t, "the rows of line "+line, s.store.Text(`SELECT locked_rows FROM pgdyno.statements('s') WHERE line = `+line), 5000, 1250)
	}
}

func TestLockedRowsAreNotCountedFromAFewOfASample(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `CREATE TABLE crate AS SELECT generate_series(1, 40000) AS id; ANALYZE`)
	s.setTimes("NEW.share")
	s.rehearse("UPDATE crate SET id = id WHERE id <= 20;\nUPDATE crate SET id = id WHERE id <= 4000;", `sample => '1/4', `)
	s.store.Expect("rehearsed|\nrehearsed|4", `SELECT state, 4 * round(locked_rows / 4000.0) FROM pgdyno.statements('s')`)
}

// The join makes the sample go by the key, so that the seed fixes its rows.
func TestAFewRowsOfASampleNeverUnderstateWhatManyWrite(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `CREATE TABLE crate AS SELECT n AS id, 0 AS weight FROM generate_series(1, 200000) n;
		CREATE TABLE lid AS SELECT id FROM crate; ANALYZE`)
	// Both samples write the same WAL, as when their few rows share a page.
	s.setTimes("NEW.share; NEW.wal_bytes := 1000")
	const weigh = "UPDATE crate SET weight = 1 FROM lid WHERE lid.id = crate.id AND crate.id <= "
	s.rehearse(weigh+"3000;\n"+weigh+"18000;", `sample => '1/1000', seed => 1, `)
	s.store.Expect("2|no_answer|a sample has too few of the rows that it changes, to tell how much it writes", verdicts)
	expectNear(t, "the WAL, scaled by the rows", s.store.Text(`SELECT wal_bytes FROM pgdyno.statements('s') WHERE line = 1`), 500000, 50000)
}

func TestAFewRowsThatCascadeToManyHaveNoAnswer(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TABLE album AS SELECT generate_series(1, 12000) AS id; ALTER TABLE album ADD PRIMARY KEY (id);
		CREATE TABLE photo AS SELECT id AS album_id FROM album, generate_series(1, CASE WHEN id <= 80 THEN 50 ELSE 1 END);
		ALTER TABLE photo ADD FOREIGN KEY (album_id) REFERENCES album ON DELETE CASCADE; CREATE INDEX ON photo (album_id);
		ANALYZE`)
	s.setTimes("NEW.share")
	s.rehearse(`DELETE FROM album WHERE id <= 40;
		DO $$ BEGIN DELETE FROM album WHERE id <= 80; END $$;
		DELETE FROM album WHERE id <= 1000;`, `sample => '1/4', seed => 1, `)
	const tooFew = "|no_answer|a sample has too few of the rows that it changes, to tell what their triggers or foreign keys do"
	s.store.Expect("1"+tooFew+"\n2"+tooFew, verdicts)
}

// A quarter of the sample has well over the 1,000 rows below which the planner scans it for each batch.
func TestALoopNeedsASampleThatFillsManyBatches(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, visits+`;
		CREATE PROCEDURE count_peers(batch int) LANGUAGE plpgsql AS $$ BEGIN LOOP
			UPDATE visit SET peers = 2 WHERE id IN (SELECT id FROM visit WHERE peers < 2 LIMIT batch); EXIT WHEN NOT FOUND;
		END LOOP; END $$`)
	s.setTimes("NEW.share")
	s.rehearse(`DO $$ BEGIN LOOP UPDATE visit SET peers = 1 WHERE id IN (SELECT id FROM visit WHERE peers < 1 LIMIT 3000); EXIT WHEN NOT FOUND; END LOOP; END $$;
		CALL count_peers(3000);
		DO $$ DECLARE last int := 0; BEGIN WHILE last IS NOT NULL LOOP
			WITH batch AS (UPDATE cart SET page = 0 WHERE id = ANY (ARRAY(SELECT id FROM cart WHERE id > last ORDER BY id LIMIT 5)) RETURNING id)
			SELECT max(id) INTO last FROM batch;
		END LOOP; END $$;`, `sample => '1/3', seed => 1, `)
	const tooFew = "|no_answer|a sample fills too few of its batches, to tell whether each reads the table again"
	s.store.Expect("1"+tooFew+"\n2"+tooFew, verdicts)
}

func TestRowsThatLackAMatchOnlyInTheSampleHaveNoAnswer(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, `
			CREATE TABLE tag AS SELECT generate_series(1, 8000) AS id; ALTER TABLE tag ADD PRIMARY KEY (id);
			CREATE TABLE post AS SELECT generate_series(1, 20000) AS id; ALTER TABLE post ADD PRIMARY KEY (id);
			CREATE TABLE tagging AS SELECT id AS post_id, 1 + id % 8000 AS tag_id FROM post WHERE id % 5 > 0;
			ALTER TABLE tagging ADD FOREIGN KEY (post_id) REFERENCES post, ADD FOREIGN KEY (tag_id) REFERENCES tag;
			CREATE TABLE pin (post_id int REFERENCES post ON DELETE CASCADE); INSERT INTO pin VALUES (1), (2);
			CREATE INDEX ON tagging (post_id); CREATE INDEX ON tagging (tag_id); ANALYZE`)
		s.setTimes("NEW.share")
		for _, lacksMatch := range []string{
			"NOT EXISTS (SELECT FROM tagging WHERE tag_id = id)",
			"id NOT IN (SELECT tag_id FROM tagging)",
			"(id IN (SELECT tag_id FROM tagging)) IS NOT TRUE",
			"(SELECT count(*) FROM tagging WHERE tag_id = id) = 0",
		} {
			// Posts are drawn with their taggings, while all tags come.
			s.rehearse(`DELETE FROM post WHERE NOT EXISTS (SELECT FROM tagging WHERE post_id = id);
				UPDATE tag SET id = id + (SELECT 0 * count(*) FROM tagging WHERE tag_id = id) WHERE nullif(id, 1) IS NOT NULL;
				DELETE FROM tag WHERE `+lacksMatch, `sample => '1/4', seed => 1, `)
			s.store.Expect("3|no_answer|it chooses rows by their matches in public.tagging, and a sample lacks too many of those. --sample 100% times it", verdicts)
			expectNear(t, "the posts with no tag", s.store.Text(`SELECT locked_rows FROM pgdyno.statements('s') WHERE line = 1`), 4000, 600)
		}
	})
}

func TestOneStallNeverDecidesHowATimeGrows(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `CREATE TABLE crate AS SELECT generate_series(1, 40000) AS id; ANALYZE`)
	const grows = "no_answer|its time grows faster than the rows||6"
	for slowIf, want := range map[string]string{
		"false":                            "rehearsed||4|2",
		"is_larger AND NEW.round = 1":      "rehearsed||4|6",
		"NOT is_larger AND NEW.round = 1":  "rehearsed||4|6",
		"NOT is_larger":                    "rehearsed||1|6",
		"is_larger":                        grows,
		"is_larger OR NEW.round IN (2, 3)": grows,
	} {
		s.setTimes(`NEW.share * CASE WHEN ` + slowIf + ` THEN 40 ELSE 4 END FROM (SELECT NEW.share > 0.125 AS is_larger) twin`)
		s.rehearse(`UPDATE crate SET id = id + 1`, `sample => '1/4', `)
		s.store.Expect(want, `SELECT state, split_part(note, ':', 1), round(seconds), (SELECT count(*) FROM _pgdyno.timing) FROM pgdyno.statements('s')`)
	}
}
