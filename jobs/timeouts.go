package jobs

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
)

// ask bounds a call to the store, whose connection may have been dropped without a word.
func ask(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, connect.Timeout)
	defer cancel()
	return call(ctx)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// openExpiring opens a session that the store ends when it falls silent, so that a frozen runner
// loses the locks that it holds there.
func openExpiring(ctx context.Context, store *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := connect.Open(ctx, store, "the store")
	if err != nil {
		return nil, err
	}
	err = ask(ctx, func(ctx context.Context) error {
		_, err := conn.Exec(ctx, `SET idle_session_timeout = '15s'`)
		return err
	})
	if err != nil {
		connect.Close(conn)
		return nil, err
	}
	return conn, nil
}

// outageLog reports an outage when it begins and when it ends, rather than at every try.
type outageLog struct {
	logger *slog.Logger
	of     string
	open   bool
}

func (o *outageLog) began(err error) {
	if !o.open {
		message, _ := hint.Split(err)
		o.logger.Warn("lost "+o.of+"; trying again", "error", message)
	}
	o.open = true
}

func (o *outageLog) ended() {
	if o.open {
		o.logger.Info(o.of + " is back")
	}
	o.open = false
}
