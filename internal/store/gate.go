package store

import "context"

// Verdict is a row of pgdyno.gate().
type Verdict struct {
	Measure string
	Passes  bool
	// UpperEnd is nil for a limit of which it is not known, and for a row that is about no limit.
	UpperEnd *float64
	Message  string
}

// IsReason reports whether the row tells why the gate fails. A limit that is not known only follows from such a row.
func (v Verdict) IsReason() bool { return !v.Passes && (v.UpperEnd != nil || v.Measure == "answer") }

// CheckLimits returns the store's refusal of a value of --fail-over, if one is given.
func CheckLimits(ctx context.Context, q Querier, limits *string) error {
	if limits == nil {
		return nil
	}
	rows, _ := q.Query(ctx, `SELECT FROM _pgdyno.read_limits($1)`, limits)
	rows.Close()
	return rows.Err()
}

// Gate holds a sweep to the limits of detail. Without any it has no verdict.
func Gate(ctx context.Context, q Querier, name string, detail Detail) ([]Verdict, error) {
	if detail.Limits == nil {
		return nil, nil
	}
	return collect[Verdict](ctx, q, `SELECT measure, passes, upper_end, message FROM pgdyno.gate($1, $2, $3, $4)`,
		name, detail.Limits, detail.Resources.Jobs, detail.Resources.MemoryLimit)
}
