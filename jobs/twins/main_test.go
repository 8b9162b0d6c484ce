// The runner's tests of the twin itself: what it has of the source, and that nothing gets out of it.
package twins_test

import (
	"fmt"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// rehearsing are the arguments for a sweep of some DDL on a source.
func rehearsing(source *pgtest.DB, ddl string) string {
	return fmt.Sprintf("%ssource => %s, ddl => %s, ", OneValue, quote.Literal(source.Conninfo()), quote.Literal(ddl))
}
