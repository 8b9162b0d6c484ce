package report

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/store"
)

func TestTheLegendSaysWhyASamplesTimeDidNotDecide(t *testing.T) {
	sampled := store.Definition{IsForecast: true, Search: "hnsw.ef_search=20"}
	for want, pick := range map[string]store.Definition{
		"could be picked.":        {Picked: true, Search: sampled.Search},
		"and not by those times.": {Picked: true, IsForecast: true, Search: sampled.Search},
		"the time on a sample.":   {Picked: true, IsForecast: true},
	} {
		if got := definitionsLegend([]store.Definition{sampled, pick}, 2); !strings.HasSuffix(got, want) {
			t.Errorf("%q should end with %q", got, want)
		}
	}
}
