package twin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

type oid = uint32

// relation is a row of sql/twin/relations.sql. One that has been dropped has no Kind.
type relation struct {
	OID oid
	// Table is its own OID or, for an index, its table's. Root is the top of a table's tree of partitions, or 0.
	Table, Root, File oid
	Kind, Name        string
	// Shape changes with its name, its columns and its parent.
	Shape int64
	Modes []string
	// Changed counts the rows that were updated or deleted.
	Scans, ReadRows, Inserted, Changed, Bytes int64
	Method                                    string
}

func (r relation) written() int64 { return r.Inserted + r.Changed }

// The kinds of relation that matter here. An exclusion constraint's index reads its table once more.
const (
	indexKind     = "index"
	exclusionKind = "exclusion index"
	parentKind    = "partitioned table"
	codeKind      = "catalog of code"
)

func (r relation) isIndex() bool { return r.Table != r.OID }

// Lock is one that a statement has taken, on a relation that other sessions use.
type Lock struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Mode string `json:"mode"`
	// Table is the one that the application waits for: see Use.sharedName.
	Table string `json:"table_name"`
}

// Use is what a statement did with a table and its indexes.
type Use struct {
	OID  oid    `json:"oid"`
	Root oid    `json:"root_oid"`
	Name string `json:"name"`
	// Origin is its name on the source, and empty for a table that the migration has made.
	Origin     string `json:"origin,omitempty"`
	RootOrigin string `json:"root_origin,omitempty"`
	// IsShared says that an application may use it: see catalog.isShared.
	IsShared    bool `json:"is_shared"`
	IsCreated   bool `json:"is_created"`
	IsRedefined bool `json:"is_redefined"`
	HasNewFile  bool `json:"has_new_file"`
	// IsWritable says that the transaction has the lock for writing rows, or may have had it.
	IsWritable bool  `json:"is_writable"`
	Written    int64 `json:"written"`
	Changed    int64 `json:"changed"`
	Scans      int64 `json:"scans"`
	// BuildScans is how many of the Scans its new indexes account for.
	BuildScans int64 `json:"build_scans"`
	// ScannedRows are those of its sequential scans, and those after the first of each search in an index.
	ScannedRows int64 `json:"scanned_rows"`
	// Lookups are the Scans that search an index, and FoundRows is what those return.
	Lookups   int64 `json:"lookups"`
	FoundRows int64 `json:"found_rows"`
	// These are by the plan: see sql/twin/plan.sql.
	IsPlanned  bool `json:"is_planned"`
	IsSearched bool `json:"is_searched"`
	IsChanged  bool `json:"is_changed"`
	LocksRows  bool `json:"locks_rows"`
	Cascades   bool `json:"cascades"`
	// Rules are its changed columns and constraints: see sql/target/describe_rules.sql.
	Rules json.RawMessage `json:"rules,omitempty"`
	// These are of new files, and of what old ones have grown by.
	TableBytes int64 `json:"table_bytes,omitempty"`
	IndexBytes int64 `json:"index_bytes,omitempty"`
	// NewIndexes are part of IndexBytes.
	NewIndexes []NewIndex `json:"new_indexes,omitempty"`
}

// NewIndex is one that a statement has built or rebuilt.
type NewIndex struct {
	Method string `json:"method"`
	Bytes  int64  `json:"bytes"`
}

// sharedName is the one by which an application knows the table, or the table of which it is a partition.
func (u Use) sharedName() string { return cmp.Or(u.RootOrigin, u.Origin, u.Name) }

// catalog follows a twin's relations from statement to statement.
type catalog struct {
	// origins are as the source has them.
	origins, known map[oid]relation
	originalNames  map[string]bool
	// files has all that there have been. An index that is made again may keep its file.
	files map[oid]bool
	// uncommitted were made in this transaction, so that nobody can wait for them.
	uncommitted map[oid]bool
	// counted have locks or counts that were not zero at the last look.
	counted []oid
}

func newCatalog(all []relation) catalog {
	c := catalog{origins: map[oid]relation{}, known: map[oid]relation{}, originalNames: map[string]bool{}, files: map[oid]bool{}}
	for _, r := range all {
		c.origins[r.OID], c.originalNames[r.Name] = r, true
	}
	c.startTransaction(all)
	return c
}

// isShared reports whether an application may use a table or a view. It knows only the source's, and so finds a new
// one if that has taken the name of one of those, or is a partition of one.
func (c *catalog) isShared(r relation) bool {
	return c.origins[r.OID].Kind != "" || c.originalNames[r.Name] || c.origins[r.Root].Kind != ""
}

// watched are the relations to look at besides those that are locked.
func (c *catalog) watched(isAll bool) []oid {
	if !isAll {
		return c.counted
	}
	return slices.Collect(maps.Keys(c.known))
}

func (c *catalog) originalPartitioned() (tables []oid) {
	for _, r := range c.origins {
		if r.Kind == parentKind {
			tables = append(tables, r.OID)
		}
	}
	return tables
}

func (c *catalog) startTransaction(now []relation) {
	c.uncommitted = map[oid]bool{}
	c.remember(now)
}

func (c *catalog) remember(now []relation) {
	c.counted = c.counted[:0]
	for _, r := range now {
		if r.Kind == "" {
			delete(c.known, r.OID)
			continue
		}
		c.known[r.OID], c.files[r.File] = r, true
		if r.Scans != 0 || r.written() != 0 || len(r.Modes) > 0 {
			c.counted = append(c.counted, r.OID)
		}
	}
}

// comparison is that of two looks, as it fills in an observation.
type comparison struct {
	*catalog
	seen *Observation
	// before has the relations of the second look as they were at the first.
	before map[oid]relation
	uses   map[oid]*Use
}

// compare notes what has changed since the last look. It returns the indexes that were built on the source's tables,
// unless those were rewritten, and all relations that were created.
func (c *catalog) compare(now []relation, plan plan, seen *Observation) (built, created []oid) {
	change := comparison{c, seen, map[oid]relation{}, map[oid]*Use{}}
	var withNewFiles []relation
	for _, r := range now {
		if change.before[r.OID] = c.known[r.OID]; r.Kind != "" && c.known[r.OID].Kind == "" {
			c.uncommitted[r.OID], created = true, append(created, r.OID)
		}
		if r.File != 0 && !c.files[r.File] {
			withNewFiles = append(withNewFiles, r)
		}
	}
	c.remember(now)
	for _, r := range now {
		change.note(change.before[r.OID], r)
	}
	for _, r := range withNewFiles {
		switch use := change.useOf(r.Table); r.Kind {
		case exclusionKind:
			use.BuildScans += 2
		case indexKind:
			use.BuildScans++
		default:
			use.HasNewFile = !use.IsCreated
		}
	}
	for _, r := range withNewFiles {
		if use := change.useOf(r.Table); r.isIndex() && use.Origin != "" && !use.HasNewFile {
			built = append(built, r.OID)
		}
	}
	change.notePlan(plan)
	return built, created
}

func (c comparison) useOf(table oid) *Use {
	if c.uses[table] == nil {
		r := c.known[table]
		c.uses[table] = &Use{OID: table, Root: cmp.Or(r.Root, c.before[table].Root), Name: cmp.Or(r.Name, c.before[table].Name),
			Origin: c.origins[table].Name, IsShared: c.isShared(r) || c.isShared(c.before[table]),
			IsWritable: c.seen.mayHaveUnseenLocks || slices.Contains(r.Modes, "RowExclusiveLock")}
		c.uses[table].RootOrigin = c.origins[c.uses[table].Root].Name
		c.seen.Tables = append(c.seen.Tables, c.uses[table])
	}
	return c.uses[table]
}

func (c comparison) note(old, r relation) {
	if r.Kind == "" {
		r.Table, r.Kind, r.Name = old.Table, old.Kind, old.Name
	}
	if r.Kind == "" || r.Kind == codeKind {
		c.seen.ChangesCode = c.seen.ChangesCode || r.Kind == codeKind && r.written() > old.written()
		return
	}
	for _, mode := range r.Modes {
		if !slices.Contains(old.Modes, mode) && c.useOf(r.Table).IsShared && !c.uncommitted[r.OID] {
			c.seen.Locks = append(c.seen.Locks, Lock{r.Kind, r.Name, mode, c.useOf(r.Table).sharedName()})
		}
	}
	if r.Scans > old.Scans || r.written() > old.written() {
		use := c.useOf(r.Table)
		scans, rows := max(0, r.Scans-old.Scans), r.ReadRows-old.ReadRows
		if r.isIndex() {
			use.Lookups += scans
			use.FoundRows += max(0, rows)
			rows -= scans
		}
		use.Scans += scans
		use.ScannedRows += max(0, rows)
		use.Written += max(0, r.written()-old.written())
		use.Changed += max(0, r.Changed-old.Changed)
	}
	c.noteBytes(old, r)
	if !r.isIndex() && r.Shape != old.Shape {
		use := c.useOf(r.Table)
		use.IsCreated, use.IsRedefined = old.Kind == "", old.Kind != ""
	}
}

func (c comparison) noteBytes(old, r relation) {
	added := r.Bytes
	if r.File == old.File {
		added -= old.Bytes
	}
	if added <= 0 {
		return
	}
	use := c.useOf(r.Table)
	if !r.isIndex() {
		use.TableBytes += added
		return
	}
	use.IndexBytes += added
	if r.File != old.File {
		use.NewIndexes = append(use.NewIndexes, NewIndex{r.Method, added})
	}
}

func (c comparison) notePlan(plan plan) {
	c.seen.IsPlanned, c.seen.plan = plan.isKnown, plan.text
	for _, planned := range plan.tables {
		c.seen.CallsCode = planned.CallsCode
		if _, isKnown := c.known[planned.OID]; isKnown {
			use := c.useOf(planned.OID)
			use.IsPlanned, use.IsSearched, use.IsChanged = true, planned.IsSearched, planned.IsChanged
			use.LocksRows, use.Cascades = planned.LocksRows, planned.Cascades
		}
	}
}
