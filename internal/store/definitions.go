package store

import "context"

// Definition is a row of pgdyno.definitions().
type Definition struct {
	Subject, Label           string
	IndexBytes               *int64
	Seconds, QueryMS, Recall *float64
	// Search has the settings with their values, or empty.
	Search                         string
	BuildsNothing                  bool
	IsUnbeaten, Picked, IsForecast bool
	Problem                        string

	// Searches are by rising value, and Queries in the sweep's order.
	Searches, Queries []Lookup `db:"-"`
}

// Lookup is a row of pgdyno.queries.
type Lookup struct {
	Subject, Label, Query, Search string
	QueryNumber                   int
	UsedIndex, TimedOut, Picked   bool
	MedianMS, Share               float64
	Buffers                       *int64
	Recall, ExpectedRecall        *float64
	RowsReturned, HotShare        *float64
	WALBytes                      *int64
	PresentIndexes                []string
}

const (
	searchColumn     = `concat((SELECT string_agg(key || ' = ' || value, ', ') FROM jsonb_each_text(search_settings))) AS search`
	definitionsQuery = `
		SELECT subject, candidate AS label, index_bytes, seconds, query_ms, recall, ` + searchColumn + `,
		       definition IS NULL AS builds_nothing, is_unbeaten, picked, is_forecast IS TRUE AS is_forecast,
		       concat(problem) AS problem
		FROM pgdyno.definitions($1)`
	lookupsQuery = `
		SELECT subject, candidate AS label, query, ` + searchColumn + `, query_number, used_index, timed_out, picked,
		       median_ms, share, buffers, recall, expected_recall, rows_returned, hot_share, wal_bytes, present_indexes
		FROM pgdyno.queries WHERE sweep = $1`
)

func (r *reader) definitions(ctx context.Context, name string) []Definition {
	definitions := all[Definition](ctx, r, definitionsQuery, name)
	if len(definitions) == 0 {
		return nil
	}
	lookups := all[Lookup](ctx, r, lookupsQuery, name)
	for i, d := range definitions {
		own := filter(lookups, func(l Lookup) bool { return l.Subject == d.Subject && l.Label == d.Label })
		definitions[i].Searches = filter(own, func(l Lookup) bool { return l.Recall != nil })
		definitions[i].Queries = filter(own, func(l Lookup) bool { return l.Recall == nil })
	}
	return definitions
}
