package target

import (
	"context"
	"fmt"
	"io"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// A backend that waits to send heeds no timeout, and keeps its lock and its snapshot. The loop commits, so that it
// holds no snapshot itself, and ends with the backend that it watches.
const guarding = `
DECLARE
    guarded constant int := %d;
    moved   timestamptz := clock_timestamp();
    sent    bigint;
    seen    record;
BEGIN
    LOOP
        SELECT wait_event, bytes_processed INTO seen
        FROM pg_stat_get_activity(guarded) LEFT JOIN pg_stat_progress_copy USING (pid);
        EXIT WHEN NOT FOUND;
        IF seen.wait_event IS DISTINCT FROM 'ClientWrite' OR seen.bytes_processed IS DISTINCT FROM sent THEN
            moved := clock_timestamp();
            sent := seen.bytes_processed;
        ELSIF clock_timestamp() - moved > interval '15 s' THEN
            PERFORM pg_terminate_backend(guarded);
            EXIT;
        END IF;
        COMMIT;
        PERFORM pg_sleep(0.25);
    END LOOP;
END`

// CopyOut runs a COPY TO STDOUT. From a second session, it has the server end this one if this process stops taking the
// rows, as when it is suspended.
func (s *Session) CopyOut(ctx context.Context, to io.Writer, statement string) error {
	guard, err := s.Another(ctx)
	if err != nil {
		return err
	}
	defer guard.Close()
	// Nobody reads the result: without its guard a copy is still right.
	guard.conn.PgConn().Exec(context.WithoutCancel(ctx), quote.Do(fmt.Sprintf(guarding, s.pid)))
	_, err = s.conn.PgConn().CopyTo(ctx, to, statement)
	return err
}
