//go:build !linux

package cache

import (
	"errors"
	"os"
)

const isSupported = false

func evict(*os.File) error { return errors.ErrUnsupported }

func resident(*os.File) (int64, error) { return 0, errors.ErrUnsupported }
