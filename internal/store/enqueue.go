package store

import (
	"context"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/disk"
	"github.com/pgdyno/pgdyno/internal/inquiry"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/twin"
	"github.com/pgdyno/pgdyno/migrations"
)

// Submission is a sweep on its way into the store.
type Submission struct {
	Request Request
	// Targets leads to the target and the source, with the passwords of the request's URLs.
	Targets target.Addresses
	// Limits are those that the sweep will be held to, if any. They are only checked.
	Limits *string
	// Resources are those that it will be scheduled with, if it is sure to be. They too are only checked.
	Resources *Resources
	// DryRun plans the sweep and leaves nothing, not even a store where there was none.
	DryRun bool
}

// Enqueue checks the sweep against its target, and returns its plan. After an error nothing is
// enqueued.
func Enqueue(ctx context.Context, conn *pgx.Conn, submission Submission) (Sweep, error) {
	request := maps.Clone(submission.Request)
	for _, server := range []string{"target", "source"} {
		if url := request[server]; connect.IsConninfo(url) {
			var err error
			if request[server], _, err = connect.WithoutPassword(url); err != nil {
				return Sweep{}, err
			}
		}
	}

	var options pgx.TxOptions
	if submission.DryRun {
		options.IsoLevel = pgx.RepeatableRead
	}
	tx, err := conn.BeginTx(ctx, options)
	if err != nil {
		return Sweep{}, err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if submission.DryRun {
		if err := migrations.DryRun(ctx, tx); err != nil {
			return Sweep{}, err
		}
	}
	// The transaction waits while a slow target answers.
	if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
		return Sweep{}, err
	}
	if err := CheckLimits(ctx, tx, submission.Limits); err != nil {
		return Sweep{}, err
	}
	var name string
	if err := tx.QueryRow(ctx, request.call(), request).Scan(&name); err != nil {
		return Sweep{}, err
	}
	if err := CheckSchedule(ctx, tx, name, submission.Resources); err != nil {
		return Sweep{}, err
	}
	if err := preflight(ctx, tx, name, submission); err != nil {
		return Sweep{}, err
	}
	r := reader{q: tx}
	sweep := r.sweep(ctx, name, Detail{})
	if err = r.err; err == nil {
		err = tx.QueryRow(ctx, `
			SELECT has_twins, EXISTS (SELECT FROM _pgdyno.subject WHERE sweep_id = s.id AND needs_warmup)
			FROM _pgdyno.sweep_named($1) s`, name).Scan(&sweep.HasTwins, &sweep.NeedsWarmup)
	}
	if err != nil || submission.DryRun {
		return sweep, err
	}
	return sweep, tx.Commit(ctx)
}

// preflight makes the checks that SQL cannot: on other servers, in a twin, and of the free disk.
func preflight(ctx context.Context, tx pgx.Tx, name string, submission Submission) error {
	var id int64
	var address target.Address
	var source *target.Address
	var isPlanned bool
	err := tx.QueryRow(ctx, `
		SELECT s.id, t.name, t.token, t.conninfo, to_jsonb(_pgdyno.source_address(s.id)),
		       (_pgdyno.target_server(s.id)).id IS NOT NULL
		FROM _pgdyno.sweep s JOIN _pgdyno.target t ON t.id = s.target_id WHERE s.name = $1`,
		name).Scan(&id, &address.Name, &address.Token, &address.Conninfo, &source, &isPlanned)
	if err != nil {
		return err
	}
	if !isPlanned {
		return plan(ctx, tx, id, address, source, submission)
	}
	disks, err := disk.Of(ctx, tx.Conn())
	if err == nil {
		_, err = tx.Exec(ctx, `SELECT _pgdyno.check_free_disk($1, $2, $3)`, id, disks.Room().Total(), submission.DryRun)
	}
	return err
}

func plan(ctx context.Context, tx pgx.Tx, id int64, address target.Address, source *target.Address, submission Submission) error {
	server, err := submission.Targets.Resolve(address)
	if err != nil {
		return err
	}
	session, err := server.Open(ctx, 0)
	if err != nil {
		return err
	}
	defer session.Close()
	asking := inquiry.Inquiry{Target: session, Addresses: submission.Targets, Source: source, Twin: twin.Draft(session)}
	asking.NextRound = func(ctx context.Context, replies []inquiry.Reply) ([]inquiry.Question, error) {
		return collect[inquiry.Question](ctx, tx, `SELECT * FROM _pgdyno.next_questions($1, _pgdyno.facts_in($2))`, id, replies)
	}
	replies, err := asking.Run(ctx)
	if err == nil {
		_, err = tx.Exec(ctx, `
			SELECT _pgdyno.plan($1, facts), _pgdyno.check_free_disk($1, facts.free_bytes, $3)
			FROM _pgdyno.facts_in($2) facts`, id, replies, submission.DryRun)
	}
	return err
}
