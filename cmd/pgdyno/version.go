package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/pgdyno/pgdyno/sql"
)

// release is set by scripts/release.
var release string

func version() string {
	name := release
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s (store revision %d, %s, %s/%s)", name, sql.Revision, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
