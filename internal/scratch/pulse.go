package scratch

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Pulse is how a table and its server are before a trial.
type Pulse struct {
	IsIntact bool `json:"is_intact"`
	// Life names the server's present life, which ends with a restart or a crash.
	Life string `json:"life,omitempty"`
	// Token is the start of Life, and changes only with a crash.
	Token        string `json:"token,omitempty"`
	FollowsCrash bool   `json:"follows_crash"`
}

// The canary is an unlogged table of one row. A crash of one backend leaves the postmaster's start
// time as it was, but empties every unlogged table.
func (t Table) canary() string { return InSchema(t.Name + "_canary") }

// FeelPulse surveys the table, and names its server's life.
func (t Table) FeelPulse(ctx context.Context, conn *pgx.Conn) (Pulse, error) {
	state, err := t.Survey(ctx, conn)
	if err != nil || !state.Exists {
		return Pulse{}, err
	}
	var hasCanary bool
	var started string
	err = conn.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL, extract(epoch FROM pg_postmaster_start_time())::text`,
		pgx.QueryExecModeCacheStatement, t.canary()).Scan(&hasCanary, &started)
	if err == nil && !hasCanary {
		_, err = conn.Exec(ctx, "CREATE UNLOGGED TABLE "+t.canary()+
			" AS SELECT gen_random_uuid() AS token, false AS after_crash")
	}
	if err != nil {
		return Pulse{}, err
	}

	pulse := Pulse{IsIntact: state.IsIntact}
	err = conn.QueryRow(ctx, "SELECT token::text, after_crash FROM "+t.canary()).Scan(&pulse.Token, &pulse.FollowsCrash)
	if errors.Is(err, pgx.ErrNoRows) {
		err = conn.QueryRow(ctx, "INSERT INTO "+t.canary()+" VALUES (gen_random_uuid(), true) RETURNING token::text, after_crash").
			Scan(&pulse.Token, &pulse.FollowsCrash)
	}
	pulse.Life = pulse.Token + " " + started
	return pulse, err
}
