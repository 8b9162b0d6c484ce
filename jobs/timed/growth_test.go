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

// expectGrowingReads rehearses statements, one to a line, of which only those marked "-- grows" are to have no answer.
func (s shop) expectGrowingReads(sample, statements string) {
	var want []string
	for i, line := range strings.Split(statements, "\n") {
		if strings.HasSuffix(line, "-- grows") {
			want = append(want, fmt.Sprint(i+1, "|no_answer|the rows that it reads grow faster than the samples, as when it reads a table again for each row or batch"))
		}
	}
	s.rehearse(statements, `sample => '`+sample+`', seed => 1, `)
	s.store.Expect(strings.Join(want, "\n"), verdicts)
}

func TestReadsThatOutgrowTheRowsAreSeenWhereNoPlanShowsThem(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, visits)
		s.expectGrowingReads("1/6", `UPDATE visit SET peers = by_key(id);
			DO $$ BEGIN FOR part IN 0..49 LOOP UPDATE visit SET peers = 1 WHERE page % 50 = part; END LOOP; END $$;
			UPDATE visit SET peers = by_scan(page) WHERE page < 50; -- grows
			UPDATE visit SET peers = by_index(city); -- grows
			UPDATE hit SET peers = by_partition(page) WHERE page < 25; -- grows
			CREATE TABLE copied AS TABLE visit;
			UPDATE visit SET peers = by_copy(page) WHERE page < 20; -- grows
			ALTER TABLE visit ALTER peers TYPE bigint;
			DELETE FROM visit WHERE page < 4; -- grows
			DELETE FROM cart WHERE page < 10; -- grows
			BEGIN;
			DELETE FROM cart WHERE page BETWEEN 10 AND 19; -- grows
			UPDATE version SET number = number + 1;
			END;
			CREATE INDEX ON sale (cart_id);
			DELETE FROM cart WHERE page < 50;`)
	})
}

// A sample of a page or two is scanned even where it has an index.
func TestScansOfTinySamplesNeitherHideGrowingReadsNorFailAForeignKey(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, visits)
	s.expectGrowingReads("1/16", `UPDATE visit SET peers = by_key(id) + CASE WHEN page < 50 THEN by_scan(page) ELSE 0 END; -- grows`)
	s.expectGrowingReads("1/40", `INSERT INTO click SELECT * FROM click;
		UPDATE visit SET peers = by_scan(page); -- grows`)
}

func TestAFewRowsThatCascadeToManyHaveNoAnswer(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TABLE album AS SELECT generate_series(1, 12000) AS id; ALTER TABLE album ADD PRIMARY KEY (id);
		CREATE TABLE photo AS SELECT id AS album_id FROM album, generate_series(1, CASE WHEN id <= 80 THEN 50 ELSE 1 END);
		ALTER TABLE photo ADD FOREIGN KEY (album_id) REFERENCES album ON DELETE CASCADE; CREATE INDEX ON photo (album_id);
		ANALYZE`)
	s.rehearse(`DELETE FROM album WHERE id <= 40;
		DO $$ BEGIN DELETE FROM album WHERE id <= 80; END $$;
		DELETE FROM album WHERE id <= 1000;`, `sample => '1/4', seed => 1, `)
	const tooFew = "|no_answer|a sample has too few of the rows that it changes, to tell what their triggers or foreign keys do"
	s.store.Expect("1"+tooFew+"\n2"+tooFew, verdicts)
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
		// As on a machine without noise, but for some rounds that take ten times as long.
		s.store.Exec(`CREATE OR REPLACE FUNCTION set_time() RETURNS trigger LANGUAGE plpgsql AS $$
			DECLARE is_larger boolean := NEW.share > 0.125;
			BEGIN NEW.seconds := NEW.share * CASE WHEN ` + slowIf + ` THEN 40 ELSE 4 END; RETURN NEW; END $$;
			CREATE OR REPLACE TRIGGER set_time BEFORE INSERT ON _pgdyno.timing FOR EACH ROW EXECUTE FUNCTION set_time()`)
		s.rehearse(`UPDATE crate SET id = id + 1`, `sample => '1/4', `)
		s.store.Expect(want, `SELECT state, split_part(note, ':', 1), round(seconds), (SELECT count(*) FROM _pgdyno.timing) FROM pgdyno.statements('s')`)
	}
}
