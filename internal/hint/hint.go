// Package hint gives errors the two parts that PostgreSQL's have: what is wrong, and the way out.
package hint

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With attaches the way out to err.
func With(err error, hint string) error { return hinted{err, hint} }

// Split returns err's message and its hint, which may be empty. A server's error comes in the
// server's own words, as psql shows them.
func Split(err error) (message, hint string) {
	message = err.Error()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		message, hint = strings.ReplaceAll(message, pgErr.Error(), pgErr.Message), pgErr.Hint
	}
	if h, ok := errors.AsType[hinted](err); ok {
		hint = h.hint
	}
	return message, hint
}

// Code returns the SQLSTATE of a server's error, or else "".
func Code(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
