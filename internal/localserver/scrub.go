package localserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
)

// Scrub removes what dropped tables and sweeps have left of their rows in the server's folder. conn is its superuser's.
func (s *Server) Scrub(ctx context.Context, conn *pgx.Conn) error {
	// Once the transactions of this moment have ended, a file that no table has will never get one.
	rows, _ := conn.Query(ctx, tableFiles)
	files, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	if err := awaitTransactions(ctx, conn); err != nil {
		return err
	}
	var tables string
	if err := conn.QueryRow(ctx, tablesWithValues).Scan(&tables); err != nil {
		return err
	}
	// A deleted row stays in its page.
	if _, err := conn.Exec(ctx, "VACUUM FULL "+tables); err != nil {
		return err
	}
	if err := overwriteWAL(ctx, conn); err != nil {
		return err
	}
	if err := s.removeOrphans(ctx, conn, files); err != nil {
		return err
	}
	owner, err := serverAccount()
	if err != nil {
		return err
	}
	return owner.write(s.LogFile(), os.O_TRUNC, "")
}

const tableFiles = `
SELECT format('base/%s/%s', oid, name)
FROM pg_database, pg_ls_dir('base/' || oid) name
WHERE datname = current_database() AND name ~ '^\d+'`

// ANALYZE keeps the common values of each column, and the store the constants of users' statements.
const tablesWithValues = `
SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
WHERE relkind = 'r' AND (relnamespace = to_regnamespace('_pgdyno') OR relname IN ('pg_statistic', 'pg_statistic_ext_data'))`

const olderTransaction = `
SELECT (SELECT 'process ' || pid FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND (xact_start < $1 OR age(backend_xmin) > age($2::text::xid))
        UNION ALL
        SELECT 'prepared as ' || gid FROM pg_prepared_xacts
        LIMIT 1)`

// awaitTransactions gives those that are under way five seconds to end.
func awaitTransactions(ctx context.Context, conn *pgx.Conn) error {
	var now time.Time
	var nextID string
	err := conn.QueryRow(ctx, `SELECT now(), pg_snapshot_xmax(pg_current_snapshot())::xid::text`).Scan(&now, &nextID)
	for began := time.Now(); err == nil; time.Sleep(50 * time.Millisecond) {
		var older *string
		if err = conn.QueryRow(ctx, olderTransaction, now, nextID).Scan(&older); err != nil || older == nil {
			break
		}
		if time.Since(began) > 5*time.Second {
			err = fmt.Errorf("an old transaction is open (%s)", *older)
		}
	}
	return err
}

// A switch fills the rest of the segment with zeros, unless nothing was written to it. Hence the commit.
const switchSegment = `BEGIN; SELECT pg_current_xact_id(); COMMIT; SELECT pg_switch_wal()`

// overwriteWAL is needed since a checkpoint keeps old segments for reuse, under later names and with their contents.
func overwriteWAL(ctx context.Context, conn *pgx.Conn) error {
	for _, statement := range []string{switchSegment, "CHECKPOINT"} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	var segments int
	err := conn.QueryRow(ctx, `SELECT count(*) FROM pg_ls_waldir()`).Scan(&segments)
	for ; err == nil && segments > 0; segments-- {
		_, err = conn.Exec(ctx, switchSegment)
	}
	return err
}

// removeOrphans removes those of the files that belong to no table. A crash leaves them of what was being made.
func (s *Server) removeOrphans(ctx context.Context, conn *pgx.Conn, files []string) error {
	rows, _ := conn.Query(ctx, `
		SELECT path FROM unnest($1::text[]) path
		WHERE pg_filenode_relation(0, substring(path FROM '^base/\d+/(\d+)')::oid) IS NULL
		  AND (pg_stat_file(path, true)).size > 0`, files)
	orphans, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	data, err := os.OpenRoot(s.DataDir())
	if err != nil {
		return err
	}
	defer data.Close()
	for _, path := range orphans {
		if err := data.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
