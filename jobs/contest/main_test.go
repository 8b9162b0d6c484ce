// Package contest_test has the runner's tests of sweeps that choose among definitions.
package contest_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
