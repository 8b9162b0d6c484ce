package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
