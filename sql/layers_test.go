package sql

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var (
	definedName = regexp.MustCompile(`CREATE (?:FUNCTION|TYPE) (_?pgdyno\.\w+)`)
	usedName    = regexp.MustCompile(`_?pgdyno\.\w+`)
	// Comments and messages may name what the code may not call.
	prose      = regexp.MustCompile(`--.*|'[A-Z][^']* [^']*'`)
	methodName = regexp.MustCompile(`'(btree|hash|gist|spgist|gin|brin|hnsw|ivfflat)'`)
)

func eachFile(t *testing.T, check func(name string, layer int, text string)) {
	t.Helper()
	names, err := fs.Glob(files, "*/*.sql")
	if err != nil || len(names) == 0 {
		t.Fatal("no file was found", err)
	}
	for _, name := range names {
		check(name, slices.Index(folders, path.Dir(name)), read(name))
	}
}

func TestAFolderCallsOnlyThoseAboveIt(t *testing.T) {
	layerOf, uses := map[string]int{}, map[string]int{}
	eachFile(t, func(_ string, layer int, text string) {
		for _, match := range definedName.FindAllStringSubmatch(text, -1) {
			layerOf[match[1]] = layer
		}
	})
	eachFile(t, func(name string, layer int, text string) {
		for _, used := range usedName.FindAllString(prose.ReplaceAllString(text, ""), -1) {
			uses[used]++
			if layer >= 0 && layerOf[used] > layer {
				t.Errorf("%s uses %s, of %s/", name, used, folders[layerOf[used]])
			}
		}
	})
	if uses["_pgdyno.refuse"] == 0 {
		t.Error("no call was found")
	}
}

func TestOnlyTheTraitsKnowMethodsByName(t *testing.T) {
	eachFile(t, func(name string, _ int, text string) {
		if found := methodName.FindString(text); (found != "") != (name == "methods/traits.sql") {
			t.Errorf("%s has the method %q", name, found)
		}
	})
}

// A branch on the kind of a sweep calls one of these, or tests an argument that only some kinds have.
var kindOfSweep = regexp.MustCompile(`\b(_pgdyno\.is_rebuild|is_migration|is_contest|is_rehearsal|is_whole_database|has_many_tables)\b` +
	`|\b(indexes_of|ddl|which|alternatives|queries|recall|ordering|(sweep|named|held|asked)\)?\.index_name) (IS|=|<>) ` +
	`|num_(non)?nulls\([^)]*\b(indexes_of|ddl|which|alternatives|queries|recall)\b`)

func TestOnlyThePlannerKnowsTheKindOfASweep(t *testing.T) {
	planner := []string{"input", "ddl", "twin", "plan"}
	// The view shows it to users.
	shown := map[string]string{"views/sweeps.sql": "is_migration", "views/with_comments.sql": "is_migration"}
	inPlanner := 0
	eachFile(t, func(name string, _ int, text string) {
		found := kindOfSweep.FindAllString(prose.ReplaceAllString(text, ""), -1)
		if slices.Contains(planner, path.Dir(name)) {
			inPlanner += len(found)
		} else if got := strings.Join(found, ", "); got != shown[name] {
			t.Errorf("%s has %q: let plan/consequences.sql write a column, and read that", name, got)
		}
	})
	if inPlanner == 0 {
		t.Error("no branch was found")
	}
}

func TestOnlyAnswerDecides(t *testing.T) {
	deciding := regexp.MustCompile(`_pgdyno\.(decide|definition_advice|settings_advice)\(`)
	eachFile(t, func(name string, layer int, text string) {
		if found := deciding.FindString(text); found != "" && layer > slices.Index(folders, "answer") {
			t.Errorf("%s calls %s, and not answer_for()", name, found)
		}
	})
}

func TestLinesFitAWindow(t *testing.T) {
	eachFile(t, func(name string, _ int, text string) {
		for i, line := range strings.Split(text, "\n") {
			if utf8.RuneCountInString(line) > 120 {
				t.Errorf("%s:%d passes 120 columns", name, i)
			}
		}
	})
}
