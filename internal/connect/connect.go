// Package connect opens sessions that behave alike whatever a role or a server has configured.
package connect

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// Timeout is how long a silent peer is waited for before it counts as gone.
const Timeout = 10 * time.Second

// IgnoreAmbientServer keeps the environment from choosing a server, for this process and its
// children: these variables often point at production.
func IgnoreAmbientServer() {
	for _, name := range []string{"PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE", "PGOPTIONS", "PGDATA"} {
		_ = os.Unsetenv(name) // fails only for an invalid name
	}
}

// Parse reads a URL or a keyword connection string.
func Parse(conninfo string) (*pgx.ConnConfig, error) {
	public, _, err := WithoutPassword(conninfo)
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(unwrapped(conninfo))
	if err != nil {
		if _, err := pgx.ParseConfig(public); err != nil {
			return nil, hint.With(err, "Write it like postgres://user@host/database.")
		}
		return nil, errMalformed
	}
	maps.DeleteFunc(config.RuntimeParams, isHarmlessToIgnore)
	return config, nil
}

// The driver sends the keys that it does not know to the server, which refuses them. These of libpq's change
// neither where a connection goes nor how safe it is.
func isHarmlessToIgnore(key, value string) bool {
	switch key {
	case "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
		"fallback_application_name", "sslcompression", "gsslib", "gssdelegation", "load_balance_hosts":
		return true
	}
	return key == "gssencmode" && value != "require"
}

// Idle sessions end by themselves where they hold something, which frees a frozen runner's locks.
const (
	storeSettings = `SET default_transaction_isolation = 'read committed'; SET jit = off;
		SET idle_in_transaction_session_timeout = '15s'; SET idle_session_timeout = 0;`
	// The store ends a call before Timeout does, and so says why. A lock, which is no fault, ends it first.
	runnerSettings = `SET statement_timeout = '9s'; SET lock_timeout = '8s';`
	// A synchronized scan starts in the middle of a table, and so undoes its order.
	targetSettings = `SET default_transaction_isolation = 'read committed'; SET synchronize_seqscans = off; SET row_security = off;
		SET idle_in_transaction_session_timeout = '60s'; SET idle_session_timeout = '60s'; SET extra_float_digits = 1;
		SET lock_timeout = '2s';`
	// A source is only read, and by one process.
	sourceSettings = `SET default_transaction_read_only = on; SET max_parallel_workers_per_gather = 0; SET jit = off;`
	// On any other search_path, whoever may create a function there could have it called in place of the server's.
	commonSettings = `SET search_path = pg_catalog, pg_temp; SET exit_on_error = off; SET array_nulls = on;
		SET statement_timeout = 0; SET lock_timeout = 0; SET standard_conforming_strings = on; SET DateStyle = ISO;
		SET IntervalStyle = postgres; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3;`
)

// ForStore returns a copy of config for sessions on the store.
func ForStore(config *pgx.ConnConfig) *pgx.ConnConfig {
	return prepared(config, "pgdyno", storeSettings)
}

// ForRunner is ForStore for a runner, whose calls must be short.
func ForRunner(config *pgx.ConnConfig) *pgx.ConnConfig {
	return prepared(config, "pgdyno", storeSettings+runnerSettings)
}

// ForTarget returns a copy of config for sessions on a target, which show as application.
func ForTarget(config *pgx.ConnConfig, application string) *pgx.ConnConfig {
	return prepared(config, application, targetSettings)
}

// ForSource is ForTarget for a server that is only read.
func ForSource(config *pgx.ConnConfig, application string) *pgx.ConnConfig {
	return prepared(config, application, targetSettings+sourceSettings)
}

func prepared(config *pgx.ConnConfig, application, settings string) *pgx.ConnConfig {
	config = config.Copy()
	config.RuntimeParams["application_name"] = application
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = Timeout
	}
	config.DialFunc = withKeepAlive(config.DialFunc)
	config.AfterConnect = nil
	bare := config.Config.Copy()
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		// Before any SET, which a pooler would hand on to other clients.
		if err := refuseSharedSession(ctx, conn, bare); err != nil {
			return err
		}
		return configure(ctx, conn, settings)
	}
	return config
}

func withKeepAlive(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
			// A system that refuses still has the watcher's and the heartbeat's own timeouts.
			_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 3 * time.Second, Count: 3})
		}
		return conn, err
	}
}

func configure(ctx context.Context, conn *pgconn.PgConn, settings string) error {
	version := conn.ParameterStatus("server_version")
	major, _ := strconv.Atoi(version[:len(version)-len(strings.TrimLeft(version, "0123456789"))])
	if major < 14 {
		return hint.With(fmt.Errorf("the server runs PostgreSQL %s", version), "pgdyno needs PostgreSQL 14 or later.")
	}
	if major >= 17 {
		settings += "SET transaction_timeout = 0;"
	}
	if err := conn.Exec(ctx, commonSettings+settings).Close(); err != nil {
		return err
	}
	// Ends a statement whose client has died. Not every operating system can, so a refusal is fine.
	if err := conn.Exec(ctx, "SET client_connection_check_interval = 250").Close(); hint.Code(err) == "" {
		return err
	}
	return nil
}

// Open connects, and on failure says to what: role is "the store" or the like.
func Open(ctx context.Context, config *pgx.ConnConfig, role string) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, unreachable(config, role, err)
	}
	return conn, nil
}

// Pool returns a pool of at most size sessions, which connects when first used.
func Pool(ctx context.Context, config *pgx.ConnConfig, size int32) (*pgxpool.Pool, error) {
	poolConfig, err := pgxpool.ParseConfig("")
	if err != nil {
		return nil, err
	}
	poolConfig.ConnConfig, poolConfig.MaxConns = config, size
	// A session that died during a long build must not cost that build's result.
	poolConfig.PingTimeout = time.Second
	return pgxpool.NewWithConfig(ctx, poolConfig)
}

// Close ends a session. If a statement was given up, it waits for the request that cancels it,
// which an exiting process would otherwise never send.
func Close(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the session is over either way
	select {
	case <-conn.PgConn().CleanupDone():
	case <-ctx.Done():
	}
}
