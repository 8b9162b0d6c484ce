// Package migrations installs and upgrades a pgdyno store: River's tables, pgdyno's tables and data
// generators (the numbered tern migrations here), and the code of package sql.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/tern/v2/migrate"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/sql"
)

// RiverSchema is the private schema of River's tables.
const RiverSchema = "_pgdyno_river"

const versionTable = "_pgdyno.schema_version"

// The same key as _pgdyno.lock_class('install'), which does not exist yet when it is needed.
const installLock = `x'64796e31'::int, 0`

//go:embed *.sql
var files embed.FS

var (
	// ErrNewerStore means that a later pgdyno has upgraded the store.
	ErrNewerStore = errors.New("the store was installed by a newer pgdyno; upgrade this one")
	// ErrNotInstalled means that the database has no store.
	ErrNotInstalled = errors.New("this database has no pgdyno store; run pgdyno migrate")
	// ErrOutdated means that the store needs Migrate.
	ErrOutdated = errors.New("the store was installed by an older pgdyno; run pgdyno migrate")
)

// Check returns nil if the store is the one that this binary installs. It changes nothing, and
// works for any role that may use the schema pgdyno.
func Check(ctx context.Context, conn *pgx.Conn) error {
	var installed bool
	if err := conn.QueryRow(ctx, `SELECT to_regprocedure('pgdyno.version()') IS NOT NULL`).Scan(&installed); err != nil {
		return err
	}
	if !installed {
		return ErrNotInstalled
	}
	var migration, revision int
	var checksum string
	if err := conn.QueryRow(ctx, `SELECT migration, revision, checksum FROM pgdyno.version()`).Scan(&migration, &revision, &checksum); err != nil {
		return err
	}
	known, err := fs.Glob(files, "*.sql")
	switch {
	case err != nil:
		return err
	case migration > len(known) || revision > sql.Revision:
		return ErrNewerStore
	case migration < len(known) || checksum != sql.Checksum():
		return ErrOutdated
	}
	return nil
}

// Migrate installs the store in the database, or brings it up to date. It is safe to repeat and to
// call from several processes at once, and needs only the CREATE privilege on the database.
func Migrate(ctx context.Context, config *pgx.ConnConfig) error {
	// One session, in the shape of the pool that River's migrator wants.
	pool, err := connect.Pool(ctx, connect.ForStore(config), 1)
	if err != nil {
		return err
	}
	// Closing the session also frees the lock.
	defer pool.Close()

	var current bool
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
		current, err = lockIfOutdated(ctx, conn.Conn())
		return err
	})
	if err != nil || current {
		return err
	}
	if err := migrateRiver(ctx, pool); err != nil {
		return err
	}
	// The tables and the code that uses them change together or not at all.
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return migrateOwn(ctx, tx) })
}

// lockIfOutdated reports that the store is current, or else leaves the session ready to install.
func lockIfOutdated(ctx context.Context, conn *pgx.Conn) (current bool, err error) {
	// River's migrator takes no lock of its own. Polling holds no snapshot, which a concurrent
	// index build would have to wait for.
	for locked := false; ; {
		err := Check(ctx, conn)
		if !needsMigrate(err) {
			return err == nil, err
		}
		if locked {
			return false, prepareSchemas(ctx, conn)
		}
		if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+installLock+`)`).Scan(&locked); err != nil {
			return false, err
		}
		if !locked {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// An upgrade by a member or a superuser acts as the owner, so that the store keeps one owner. A table that
// is made and taken back shows whether the store's would be published, by whatever means.
const createSchemas = `
DO $$
DECLARE
    is_new      boolean := to_regnamespace('_pgdyno') IS NULL;
    has_readers boolean := EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database());
    allowed     boolean := nullif(current_setting('pgdyno.allow_publication', true), '');
    publication text;
BEGIN
    PERFORM set_config('role', pg_get_userbyid(nspowner), false) FROM pg_namespace WHERE nspname = '_pgdyno';
    IF is_new THEN
        CREATE SCHEMA IF NOT EXISTS pgdyno;
        CREATE SCHEMA _pgdyno;
        CREATE SCHEMA ` + RiverSchema + `;
    END IF;
    BEGIN
        CREATE TABLE _pgdyno.probe (id int PRIMARY KEY);
        SELECT min(pubname::text) INTO publication FROM pg_publication_tables
        WHERE schemaname = '_pgdyno' AND tablename = 'probe';
        RAISE SQLSTATE 'DY000';
    EXCEPTION WHEN SQLSTATE 'DY000' THEN
        NULL;
    END;
    IF publication IS NOT NULL AND (is_new OR has_readers) AND allowed IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('publication "%s" takes in new tables of database "%s": it would send the store''s '
                             'to subscribers, and stop those that lack them', publication, current_database()),
            HINT = 'Keep the store in another database, or leave out --db, and name this one with --target. '
                   'If every subscriber gets the same store first, set pgdyno.allow_publication = on.';
    END IF;
END $$;
`

func prepareSchemas(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, createSchemas)
	if hint.Code(err) == "42501" {
		return hint.With(err, "Installing the store takes the CREATE privilege on the database; upgrading it takes its owner.")
	}
	return err
}

func migrateRiver(ctx context.Context, pool *pgxpool.Pool) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: RiverSchema, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return fmt.Errorf("installing River's tables: %w", err)
	}
	return nil
}

// DryRun installs or upgrades the store within tx, which the caller rolls back. River's tables cannot
// be made in one transaction and are left out, so tx must be repeatable read: no job is enqueued in those.
func DryRun(ctx context.Context, tx pgx.Tx) error {
	if err := Check(ctx, tx.Conn()); !needsMigrate(err) {
		return err
	}
	if err := prepareSchemas(ctx, tx.Conn()); err != nil {
		return err
	}
	if err := migrateOwn(ctx, tx); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `RESET role`)
	return err
}

func needsMigrate(err error) bool {
	return errors.Is(err, ErrNotInstalled) || errors.Is(err, ErrOutdated)
}

func migrateOwn(ctx context.Context, tx pgx.Tx) error {
	migrator, err := migrate.NewMigratorEx(ctx, tx.Conn(), versionTable, &migrate.MigratorOptions{DisableTx: true})
	if err != nil {
		return err
	}
	if err := migrator.LoadMigrations(files); err != nil {
		return err
	}
	applied, err := migrator.GetCurrentVersion(ctx)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, sql.Retire()); err != nil {
		return fmt.Errorf("taking away the store's old functions: %w", err)
	}
	// Not migrator.Migrate: it runs RESET ALL, and then its own statements on the role's search_path.
	for _, m := range migrator.Migrations[applied:] {
		if _, err := tx.Exec(ctx, fmt.Sprintf("%s;\nUPDATE %s SET version = %d", m.UpSQL, versionTable, m.Sequence)); err != nil {
			return fmt.Errorf("migrating the store's tables with %s: %w", m.Name, err)
		}
	}
	if _, err := tx.Exec(ctx, installCode()); err != nil {
		return fmt.Errorf("installing the store's functions: %w", err)
	}
	return nil
}

func installCode() string {
	return sql.Script() + fmt.Sprintf(`
INSERT INTO _pgdyno.installation (revision, checksum) VALUES (%d, '%s')
ON CONFLICT (only_row) DO UPDATE SET revision = excluded.revision, checksum = excluded.checksum;
`, sql.Revision, sql.Checksum())
}
