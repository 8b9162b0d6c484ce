package connect

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
)

type connectError struct {
	message string
	cause   error
}

func (e connectError) Error() string { return e.message }
func (e connectError) Unwrap() error { return e.cause }

// Unreachable makes err, such as that of a missing service file, a failure to connect.
func Unreachable(err error) error { return connectError{err.Error(), err} }

// IsUnreachable reports whether err is a failure to connect.
func IsUnreachable(err error) bool {
	_, is := errors.AsType[connectError](err)
	return is
}

// unreachable puts a failure to connect into one line.
func unreachable(config *pgx.ConnConfig, role string, err error) error {
	cause := err
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		cause = pgErr
	} else if netErr, ok := errors.AsType[*net.OpError](err); ok {
		cause = netErr.Err
	} else {
		for inner := err; inner != nil; inner = errors.Unwrap(inner) {
			cause = inner
		}
	}
	reason, _ := hint.Split(cause)
	reason, _, _ = strings.Cut(reason, "\n")
	_, advice := hint.Split(err)
	advice = cmp.Or(advice, wayIn(config, hint.Code(err), reason))
	message := fmt.Sprintf("cannot connect to %s at %s as %s: %s", role, net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.User, reason)
	return hint.With(connectError{message, err}, advice)
}

func wayIn(config *pgx.ConnConfig, code, reason string) string {
	for key := range config.RuntimeParams {
		// A server puts the key in quotes, and PgBouncer at the end.
		if code == pgerrcode.UndefinedObject && strings.Contains(reason, `"`+key+`"`) ||
			code == pgerrcode.ProtocolViolation && strings.HasSuffix(reason, " "+key) {
			return fmt.Sprintf("pgdyno does not know the key %s. Take it out of the connection string.", key)
		}
	}
	switch {
	case strings.Contains(reason, "refused TLS"), strings.Contains(reason, "channel binding"):
		return "The server does not offer the TLS that sslmode or channel_binding asks for. Turn that on there, or ask for less."
	case strings.Contains(reason, "pg_hba.conf") && config.TLSConfig == nil && !strings.HasPrefix(config.Host, "/"):
		return "The server may insist on TLS. Write sslmode=require in the connection string."
	case strings.Contains(reason, "pg_hba.conf"):
		return "The server's pg_hba.conf must let this role into this database from this host."
	case code == pgerrcode.CannotConnectNow:
		return "The server is starting, stopping or recovering. If that does not end, see its log, and whether its disk is full."
	case code == pgerrcode.InvalidAuthorizationSpecification:
		return "Check the role's name, and that it may log in."
	case code == pgerrcode.InvalidPassword:
		return "Give the role's password in the URL of --db, --target or --source, in PGPASSWORD, in the password file or in a service file."
	}
	return "Check the address and the database's name, and that the server is running."
}
