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
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return migrateOwn(ctx, conn.Conn()) })
}

// lockIfOutdated reports that the store is current, or else leaves the session ready to install.
func lockIfOutdated(ctx context.Context, conn *pgx.Conn) (current bool, err error) {
	// River's migrator takes no lock of its own. Polling holds no snapshot, which a concurrent
	// index build would have to wait for.
	for locked := false; ; {
		err := Check(ctx, conn)
		if !errors.Is(err, ErrNotInstalled) && !errors.Is(err, ErrOutdated) {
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

// An upgrade by a member or a superuser acts as the owner, so that the store keeps one owner.
const createSchemas = `
DO $$ BEGIN
    PERFORM set_config('role', pg_get_userbyid(nspowner), false) FROM pg_namespace WHERE nspname = '_pgdyno';
    IF to_regnamespace('_pgdyno') IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS pgdyno;
        CREATE SCHEMA _pgdyno;
        CREATE SCHEMA ` + RiverSchema + `;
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

func migrateOwn(ctx context.Context, conn *pgx.Conn) error {
	// The tables and the code that uses them change together or not at all.
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		migrator, err := migrate.NewMigratorEx(ctx, conn, versionTable, &migrate.MigratorOptions{DisableTx: true})
		if err != nil {
			return err
		}
		if err := migrator.LoadMigrations(files); err != nil {
			return err
		}
		// tern runs RESET ALL after each migration, which would bring back a role's timeouts.
		for _, m := range migrator.Migrations {
			m.UpSQL = liftTimeouts + m.UpSQL
		}
		if err := migrator.Migrate(ctx); err != nil {
			return fmt.Errorf("migrating the store's tables: %w", err)
		}
		if _, err := tx.Exec(ctx, liftTimeouts+installCode()); err != nil {
			return fmt.Errorf("installing the store's functions: %w", err)
		}
		return nil
	})
}

const liftTimeouts = "SET statement_timeout = 0; SET lock_timeout = 0;\n"

func installCode() string {
	return sql.Script() + fmt.Sprintf(`
INSERT INTO _pgdyno.installation (revision, checksum) VALUES (%d, '%s')
ON CONFLICT (only_row) DO UPDATE SET revision = excluded.revision, checksum = excluded.checksum;
`, sql.Revision, sql.Checksum())
}
