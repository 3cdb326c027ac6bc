//go:build !linux

package slot

import (
	"errors"
	"os"
)

// These stubs let the plugin compile on other operating systems. The agent uses slots only on Linux.

func deviceNumber(os.FileInfo) string { return "" }

func space(*os.File) (free, total int64, err error) { return 0, 0, errors.ErrUnsupported }

func flush(*os.File, int64, int64) error { return nil }

func flushAll(*os.File) error { return nil }

func dropCache(*os.File, int64, int64) {}
