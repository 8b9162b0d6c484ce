package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Comparison is two sweeps side by side.
type Comparison struct {
	A, B        Sweep
	Pairs       []Pair
	Differences []Difference
}

// Pair is a row of pgdyno.compare().
type Pair struct {
	Subject, Label                      string
	ASeconds, ALowSeconds, AHighSeconds *float64
	BSeconds, BLowSeconds, BHighSeconds *float64
	AIsForecast, BIsForecast            bool
	AIndexBytes, BIndexBytes            *int64
	Ratio                               *float64
	Verdict                             string
}

// Difference is a row of pgdyno.differences().
type Difference struct {
	What           string
	AValue, BValue *string
}

const pairsQuery = `
	SELECT subject, candidate AS label, a_seconds, a_low_seconds, a_high_seconds, b_seconds, b_low_seconds, b_high_seconds,
	       a_is_forecast IS TRUE AS a_is_forecast, b_is_forecast IS TRUE AS b_is_forecast, ratio, concat(verdict) AS verdict,
	       a_index_bytes, b_index_bytes
	FROM pgdyno.compare($1, $2)`

// Compare returns two sweeps as they stand at one moment.
func Compare(ctx context.Context, conn *pgx.Conn, a, b string, detail Detail) (Comparison, error) {
	return atOneMoment(ctx, conn, func(r *reader) Comparison {
		return Comparison{r.sweep(ctx, a, detail), r.sweep(ctx, b, detail), all[Pair](ctx, r, pairsQuery, a, b),
			all[Difference](ctx, r, `SELECT what, a_value, b_value FROM pgdyno.differences($1, $2)`, a, b)}
	})
}
