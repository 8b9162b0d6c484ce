// The runner's tests with a source apart from the target, and with migrations.
// They are a package of their own because go test gives each only ten minutes.
package elsewhere_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
