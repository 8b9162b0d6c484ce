package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Resources are what a schedule may use. The store chooses those that are nil.
type Resources struct {
	Jobs        *int
	MemoryLimit *string
}

// AreGiven reports whether they ask for a schedule.
func (r Resources) AreGiven() bool { return r.Jobs != nil || r.MemoryLimit != nil }

// Schedule is the plan for many builds side by side.
type Schedule struct {
	Resources Resources
	// Totals are by rising jobs, and Chosen is that of Builds.
	Totals  []ScheduleTotal
	Chosen  ScheduleTotal
	Builds  []ScheduledBuild
	Blocked []BlockedTable
}

// ScheduleTotal is a row of pgdyno.schedule_totals().
type ScheduleTotal struct {
	Lanes                                                 int
	IsChosen, IsWorthUsing, IsWorthRestoringWith          bool
	Seconds, LowSeconds, HighSeconds                      float64
	PeakBytes, PeakMemoryKB, MemoryLimitKB                int64
	Slowdown                                              *float64
	RestoreSeconds, RestoreLowSeconds, RestoreHighSeconds *float64
	RestoreOptions                                        string
}

// ScheduledBuild is a row of pgdyno.schedule().
type ScheduledBuild struct {
	Subject, TableName, Blocks, Basis, Reason string
	Lane                                      int
	Memory, Workers                           string
	StartsAtSeconds, EndsAtSeconds            float64
	// Seconds is 0 where the basis is unknown.
	Seconds    float64
	IsDecisive bool
}

// BlockedTable is a row of pgdyno.blocked_tables().
type BlockedTable struct {
	TableName, Blocks string
	FromSeconds       float64
	// These are nil for a table of unknown size.
	Seconds, HighSeconds, UntilSeconds, ReadSeconds *float64
}

// FoundIndex is a row of pgdyno.indexes().
type FoundIndex struct {
	Subject, TableName, Kind string
	IndexBytes               int64
	Mismatched               []string
}

// Collation is a row of pgdyno.collations().
type Collation struct {
	Name, RecordedVersion, ActualVersion, Refresh string
	HasMismatch                                   bool
	Indexes                                       int
}

// BuildScript is a row of pgdyno.schedule_scripts().
type BuildScript struct {
	Label, Script                  string
	Task, Lane                     int
	StartsAtSeconds, EndsAtSeconds float64
}

// PlanScript is a row of pgdyno.plan_scripts().
type PlanScript struct{ Name, Script string }

// Scripts are a schedule as it is run.
type Scripts struct {
	// Identity tells the sweep from any other of its name.
	Identity string
	Builds   []BuildScript
	Others   []PlanScript
}

const (
	scheduleTotalsQuery = `
		SELECT lanes, is_chosen, is_worth_using, is_worth_restoring_with, seconds, low_seconds, high_seconds,
		       peak_bytes, peak_memory_kb, memory_limit_kb, slowdown,
		       restore_seconds, restore_low_seconds, restore_high_seconds, concat(restore_options) AS restore_options
		FROM pgdyno.schedule_totals($1, $2, $3) WHERE memory_limit_kb IS NOT NULL`
	scheduleQuery = `
		SELECT subject, table_name, blocks, basis, concat(reason) AS reason, lane,
		       settings->>'maintenance_work_mem' AS memory, settings->>'max_parallel_maintenance_workers' AS workers,
		       starts_at_seconds, ends_at_seconds, coalesce(seconds, 0) AS seconds, is_decisive
		FROM pgdyno.schedule($1, $2, $3)`
	blockedTablesQuery = `
		SELECT table_name, blocks, seconds, high_seconds, from_seconds, until_seconds, read_seconds
		FROM pgdyno.blocked_tables($1, $2, $3)`
	indexesQuery    = `SELECT subject, table_name, kind, index_bytes, mismatched FROM pgdyno.indexes($1)`
	collationsQuery = `
		SELECT name, concat(recorded_version) AS recorded_version, concat(actual_version) AS actual_version,
		       concat(refresh) AS refresh, has_mismatch, indexes
		FROM pgdyno.collations($1)`
	scriptsQuery = `
		SELECT label, script, task, lane, starts_at_seconds, ends_at_seconds FROM pgdyno.schedule_scripts($1, $2, $3)`
)

// CheckSchedule returns the store's refusal to schedule the sweep with these resources, if they are not nil.
func CheckSchedule(ctx context.Context, q Querier, name string, resources *Resources) error {
	if resources == nil {
		return nil
	}
	rows, _ := q.Query(ctx, `SELECT _pgdyno.check_schedule(_pgdyno.sweep_named($1), $2, $3)`, name, resources.Jobs, resources.MemoryLimit)
	rows.Close()
	return rows.Err()
}

// schedule returns nil for a sweep that is not planned yet.
func (r *reader) schedule(ctx context.Context, name string, resources Resources) *Schedule {
	totals := all[ScheduleTotal](ctx, r, scheduleTotalsQuery, name, resources.Jobs, resources.MemoryLimit)
	if len(totals) == 0 {
		return nil
	}
	chosen := totals[slices.IndexFunc(totals, func(total ScheduleTotal) bool { return total.IsChosen })]
	return &Schedule{Resources: resources, Totals: totals, Chosen: chosen,
		Builds:  all[ScheduledBuild](ctx, r, scheduleQuery, name, chosen.Lanes, resources.MemoryLimit),
		Blocked: all[BlockedTable](ctx, r, blockedTablesQuery, name, chosen.Lanes, resources.MemoryLimit)}
}

// ReadScripts returns the scripts of a sweep's schedule, in its order.
func ReadScripts(ctx context.Context, conn *pgx.Conn, name string, resources Resources) (Scripts, error) {
	return atOneMoment(ctx, conn, func(r *reader) Scripts {
		return Scripts{
			Builds:   all[BuildScript](ctx, r, scriptsQuery, name, resources.Jobs, resources.MemoryLimit),
			Others:   all[PlanScript](ctx, r, `SELECT name, script FROM pgdyno.plan_scripts($1)`, name),
			Identity: sweepRow[struct{ Identity string }](ctx, r, `concat(name, ' ', extract(epoch FROM created_at)) AS identity`, name).Identity,
		}
	})
}
