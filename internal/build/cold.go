package build

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/pgdyno/pgdyno/internal/cache"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Reads are the times of reading the table twice.
type Reads struct {
	FirstSeconds  float64 `json:"first_seconds"`
	SecondSeconds float64 `json:"second_seconds"`
}

// evict takes the table out of the caches, and reports what stayed.
func (t *Trial) evict(ctx context.Context, action Action) (err error) {
	t.report.CachedBefore, err = t.cachedBytes(ctx, action, cache.Evict)
	return err
}

// countCached reports how much of the table is in the operating system's cache. A large build's own files may have
// pushed all of it out, so it reads the first pages again, to show that the table goes through that cache at all.
func (t *Trial) countCached(ctx context.Context, action Action) (err error) {
	if err := t.exec(ctx, "SET LOCAL statement_timeout = 0", "SET LOCAL enable_tidscan = on",
		"SELECT FROM "+t.Table.String()+" WHERE ctid OPERATOR(pg_catalog.=) '(0,1)'"); err != nil {
		return err
	}
	t.report.CachedAfter, err = t.cachedBytes(ctx, action, cache.Resident)
	return err
}

// cachedBytes has the server do its part, and does the rest to the files that it names: see sql/target/evict.sql.
// A problem with either is reported, since it is none of the build's.
func (t *Trial) cachedBytes(ctx context.Context, action Action, onFiles func([]string) (int64, error)) (*int64, error) {
	var reply json.RawMessage
	err := t.AsAdmin(ctx, func(session *target.Session) (err error) {
		reply, err = session.Ask(ctx, action.Statements)
		return err
	})
	if err != nil {
		return nil, err
	}
	var onServer struct {
		Bytes   int64    `json:"bytes"`
		Files   []string `json:"files"`
		Problem string   `json:"problem"`
	}
	if err := json.Unmarshal(reply, &onServer); err != nil {
		return nil, err
	}
	t.report.CacheProblem = cmp.Or(t.report.CacheProblem, onServer.Problem)
	var inFiles int64
	var problem error
	if t.Session.Await(func() { inFiles, problem = onFiles(onServer.Files) }); problem != nil {
		t.report.CacheProblem = cmp.Or(t.report.CacheProblem, problem.Error())
	}
	return new(onServer.Bytes + inFiles), nil
}

// timeReads reads the table twice, as one process does.
func (t *Trial) timeReads(ctx context.Context, _ Action) error {
	t.report.Reads = &Reads{}
	for _, seconds := range []*float64{&t.report.Reads.FirstSeconds, &t.report.Reads.SecondSeconds} {
		began := time.Now()
		if err := t.exec(ctx, "SET LOCAL max_parallel_workers_per_gather = 0", "SELECT count(*) FROM "+t.Table.String()); err != nil {
			return err
		}
		*seconds = time.Since(began).Seconds()
	}
	return nil
}
