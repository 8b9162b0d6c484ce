// Package badrows searches a source for the rows that would fail a statement. It reads each table once, in pieces. What
// leaves the source is each bad row's place and, for duplicates and orphans, a salted hash of each row's key. It knows
// nothing of the store.
package badrows

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/load"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Order has the checks of some tables: see sql/steps/search.sql.
type Order struct {
	Source target.Address `json:"source"`
	Tables []Table        `json:"tables"`
	Checks []Check        `json:"checks"`
	// Trying replies with a first Finding for each check, and Counting counts the rows on which an expression raises an error.
	Trying       string  `json:"trying"`
	Counting     string  `json:"counting"`
	Settings     string  `json:"settings"`
	LimitSeconds float64 `json:"limit_seconds"`
}

// Table is one to read. Rows is what stands after FROM.
type Table struct {
	Rows     string       `json:"rows"`
	RowCount int64        `json:"row_count"`
	Pieces   int          `json:"pieces"`
	Blocks   uint64       `json:"blocks"`
	Reading  load.Reading `json:"reading"`
}

// Check is one way in which a row can be bad. Tables are given by their places in the Order.
type Check struct {
	ID    int64 `json:"id"`
	Table int   `json:"table"`
	// Expression is true for a bad row. With Confirming it is the hash of a key that must be unique or, with a Parent,
	// must be among those of ParentHash there.
	Expression string `json:"expression"`
	Confirming string `json:"confirming"`
	Parent     *int   `json:"parent"`
	ParentHash string `json:"parent_hash"`
}

// Finding is the outcome of a check.
type Finding struct {
	ID           int64 `json:"id"`
	BadRows      int64 `json:"bad_rows"`
	IsLowerBound bool  `json:"is_lower_bound"`
	// Raises says that some of those make its expression raise an error.
	Raises  bool   `json:"raises"`
	Problem string `json:"problem"`
	// IsUnsound says that its expression is harmful or broken there, whoever runs it.
	IsUnsound bool `json:"is_unsound"`
}

// Counting stops here, where each row takes a query of its own.
const mostCounted = 1000

// column is an expression that is computed for each row of a table.
type column struct {
	expression string
	finding    *Finding
	// hashes takes its values, unless it says whether the row is bad.
	hashes *hashes
}

type search struct {
	Order
	source   *target.Session
	findings []Finding
	// keys and parentKeys are by the places of the checks.
	keys, parentKeys map[int]*hashes
	columns          [][]*column
}

var errOutOfTime = errors.New("the budget has no time for it")

// Run returns a finding for each check.
func (o Order) Run(ctx context.Context, source *target.Session) ([]Finding, error) {
	s := search{o, source, make([]Finding, len(o.Checks)), map[int]*hashes{}, map[int]*hashes{}, make([][]*column, len(o.Tables))}
	defer s.close()
	if o.LimitSeconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(o.LimitSeconds*float64(time.Second)), errOutOfTime)
		defer cancel()
	}
	err := s.prepare(ctx)
	for table := 0; table < len(o.Tables) && err == nil; table++ {
		err = s.read(ctx, o.Tables[table], s.columns[table])
	}
	for _, place := range slices.Sorted(maps.Keys(s.keys)) {
		if finding := &s.findings[place]; err == nil && finding.Problem == "" && !finding.Raises {
			err = s.compare(ctx, place)
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), errOutOfTime) {
		return s.soFar(), nil
	}
	return s.findings, target.OnPrivateRows(source.Blame(err))
}

// soFar has what was found before the time ran out.
func (s *search) soFar() []Finding {
	for i, check := range s.Checks {
		finding := &s.findings[i]
		if finding.ID, finding.IsLowerBound = check.ID, true; finding.BadRows == 0 && finding.Problem == "" {
			finding.Problem = errOutOfTime.Error()
		}
	}
	return s.findings
}

func (s *search) close() {
	for _, set := range slices.AppendSeq(slices.Collect(maps.Values(s.keys)), maps.Values(s.parentKeys)) {
		set.close()
	}
}

func (s *search) prepare(ctx context.Context) error {
	reply, err := s.source.Ask(ctx, s.Trying)
	if err != nil {
		return err
	}
	var tried []Finding
	if err := json.Unmarshal(reply, &tried); err != nil {
		return err
	}
	for place, check := range s.Checks {
		finding := &s.findings[place]
		*finding = tried[place]
		if finding.ID = check.ID; finding.Problem != "" {
			continue
		}
		if err := s.addColumns(place, check, finding); err != nil {
			return err
		}
	}
	_, err = s.source.Conn().Exec(ctx, s.Settings)
	return err
}

func (s *search) addColumns(place int, check Check, finding *Finding) error {
	add := func(table int, expression string, into map[int]*hashes, rows int64) error {
		own := &column{expression: expression, finding: finding}
		if check.Confirming != "" {
			set, err := newHashes(bucketsFor(rows))
			if err != nil {
				return err
			}
			own.hashes, into[place] = set, set
		}
		s.columns[table] = append(s.columns[table], own)
		return nil
	}
	rows := s.Tables[check.Table].RowCount
	if check.Parent != nil {
		rows = max(rows, s.Tables[*check.Parent].RowCount)
		if err := add(*check.Parent, check.ParentHash, s.parentKeys, rows); err != nil {
			return err
		}
	}
	return add(check.Table, check.Expression, s.keys, rows)
}

// compare has the source confirm the suspects, up to a limit. The rest are then not counted.
func (s *search) compare(ctx context.Context, place int) (err error) {
	keys, finding := s.keys[place], &s.findings[place]
	if _, err := s.source.Conn().Exec(ctx, "SET enable_seqscan = off; SET enable_tidscan = on"); err != nil {
		return err
	}
	var confirmed int
	for number := range keys.buckets {
		var suspects map[uint64]suspect
		if parent := s.parentKeys[place]; parent != nil {
			suspects, err = keys.missingFrom(parent, number)
		} else {
			suspects, err = keys.repeated(number)
		}
		// The source ends a session that is idle for long.
		if err = errors.Join(err, s.source.Conn().Ping(ctx)); err != nil {
			return err
		}
		for batch := range slices.Chunk(slices.Collect(maps.Keys(suspects)), mostCounted) {
			if confirmed >= mostCounted {
				finding.IsLowerBound = true
				return nil
			}
			bad, err := s.confirm(ctx, s.Checks[place].Confirming, batch, suspects)
			if err != nil {
				return err
			}
			for _, hash := range bad {
				finding.BadRows += suspects[uint64(hash)].rows
			}
			confirmed += len(bad)
		}
	}
	return nil
}

func (s *search) confirm(ctx context.Context, query string, batch []uint64, suspects map[uint64]suspect) ([]int64, error) {
	var blocks, signed []int64
	for _, hash := range batch {
		own := suspects[hash].blocks
		blocks, signed = append(blocks, int64(own[0]), int64(own[1])), append(signed, int64(hash))
	}
	slices.Sort(blocks)
	rows, _ := s.source.Conn().Query(ctx, query, slices.Compact(blocks), signed)
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}
