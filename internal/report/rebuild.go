package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const mismatchHeading = "Indexes with a version mismatch"

func namesOfKind(sweep store.Sweep, kind string) (names []string) {
	for _, index := range sweep.Indexes {
		if index.Kind == kind {
			names = append(names, index.Subject)
		}
	}
	return names
}

func describeCollation(c store.Collation) string {
	if c.Name == "default" {
		return "the database's collation"
	}
	return c.Name
}

func describeMismatch(c store.Collation) string {
	return fmt.Sprintf("%s (%s, now %s)", describeCollation(c), c.RecordedVersion, cmp.Or(c.ActualVersion, "missing"))
}

func coversAllCollated(sweep store.Sweep) bool {
	return strings.Trim(string(sweep.Arguments["indexes_of"]), `" `) == "*" && sweep.Which != "invalid"
}

// versions says whether a collation has changed since its version was recorded.
func versions(sweep store.Sweep) []fact {
	var changed, unrecorded []string
	for _, c := range sweep.Collations {
		if c.HasMismatch {
			changed = append(changed, describeMismatch(c))
		} else if c.RecordedVersion == "" {
			unrecorded = append(unrecorded, describeCollation(c))
		}
	}
	var sentences []string
	if changed != nil {
		count := 0
		for _, index := range sweep.Indexes {
			count += min(1, len(index.Mismatched))
		}
		sentences = append(sentences, fmt.Sprintf("MISMATCH for %s, by %s.", indexes(count), someOf(changed, 2)))
		if !coversAllCollated(sweep) {
			sentences = append(sentences, "Others may be outside this sweep: --indexes-of '*' --which collated finds them all.")
		}
	} else if len(sweep.Collations) > len(unrecorded) {
		sentences = append(sentences, "No collation differs from its recorded version.")
	}
	if unrecorded != nil {
		sentences = append(sentences, "No version is recorded for "+someOf(unrecorded, 2)+", so a change would not show.")
	}
	if sentences == nil {
		return nil
	}
	return []fact{{"Versions", strings.Join(sentences, " ")}}
}

// mismatches has a note for each collation that has changed, with its indexes.
func mismatches(sweep store.Sweep, mostNames int) (notes []note) {
	for _, c := range sweep.Collations {
		var names []string
		for _, index := range sweep.Indexes {
			if slices.Contains(index.Mismatched, c.Name) {
				names = append(names, index.Subject)
			}
		}
		if c.HasMismatch {
			notes = append(notes, note{Message: fmt.Sprintf("By %s: %s.", describeMismatch(c), cmp.Or(someOf(names, mostNames), "no index of this sweep"))})
		}
	}
	return notes
}

func catalogs(sweep store.Sweep) []fact {
	if names := namesOfKind(sweep, "catalog"); names != nil {
		return []fact{{"Left out", "The system catalogs have " + indexes(len(names)) + ", which reindexdb --system rebuilds."}}
	}
	return nil
}

// rebuildPlan is for the preflight.
func rebuildPlan(sweep store.Sweep) string {
	var bytes int64
	for _, index := range sweep.Indexes {
		if index.Kind == "index" {
			bytes += index.IndexBytes
		}
	}
	var rehearsed []string
	for _, subject := range sweep.Subjects {
		rehearsed = append(rehearsed, subject.Name)
	}
	plan := fmt.Sprintf("Rebuild: %s (%s).", indexes(len(namesOfKind(sweep, "index"))), text.Bytes(bytes))
	if rehearsed == nil {
		plan += " None is rehearsed."
	} else {
		plan += fmt.Sprintf(" To rehearse, on %s: %s.", plural(len(copiedTables(sweep)), "table"), someOf(rehearsed, 10))
	}
	return paragraph(plan) + headed(mismatchHeading+":", mismatches(sweep, 10))
}
