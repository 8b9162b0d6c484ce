package report

import (
	"encoding/csv"
	"encoding/json"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// JSON has the store's rows as they are.
func JSON[T store.Export | store.ComparisonExport](export T) (string, error) {
	encoded, err := json.MarshalIndent(export, "", "  ")
	return text.CleanJSON(string(encoded)) + "\n", err
}

// CSV has a header, and an empty field for NULL.
func CSV(rows store.Rows) (string, error) {
	records := [][]string{rows.Columns}
	for _, object := range rows.Objects {
		var values map[string]json.RawMessage
		if err := json.Unmarshal(object, &values); err != nil {
			return "", err
		}
		var record []string
		for _, column := range rows.Columns {
			record = append(record, field(values[column]))
		}
		records = append(records, record)
	}
	var out strings.Builder
	err := csv.NewWriter(&out).WriteAll(records)
	return out.String(), err
}

func field(value json.RawMessage) string {
	var words string
	if json.Unmarshal(value, &words) != nil {
		return text.CleanJSON(string(value)) // a number, a boolean or an object
	}
	// A spreadsheet would run it as a formula.
	if words = text.Clean(words); strings.IndexAny(strings.TrimSpace(words), "=+-@＝＋－＠") == 0 {
		return "'" + words
	}
	return words
}
