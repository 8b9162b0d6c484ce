// The runner's tests on users' tables. They are a package of their own because go test gives each only ten minutes.
package rehearsal_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
