package sweepfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// Write returns the file that repeats a sweep. It has no name, since a name can be used only once.
func Write(sweep store.Sweep) string {
	values, tables := fmt.Sprintf("# Repeats the sweep %s, with pgdyno run FILE.\n", text.Clean(sweep.Name)), ""
	if _, given := sweep.Arguments["vary"]; !given {
		values += "# It has no [vary], so pgdyno chooses the candidates again, and on another server may choose others.\n"
	}
	// JSON's strings, numbers and lists are TOML's too.
	for _, argument := range store.Arguments {
		value, given := sweep.Arguments[argument.Name]
		var settings map[string]json.RawMessage
		if given && json.Unmarshal(value, &settings) != nil {
			values += fmt.Sprintf("%s = %s\n", argument.Name, value)
		} else if given {
			tables += fmt.Sprintf("\n[%s]\n", argument.Name)
			for _, name := range slices.Sorted(maps.Keys(settings)) {
				tables += fmt.Sprintf("%s = %s\n", key(name), settings[name])
			}
		}
	}
	return text.CleanJSON(values + tables)
}

func key(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == "" {
		return name
	}
	return strconv.Quote(name)
}
