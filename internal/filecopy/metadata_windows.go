package filecopy

import (
	"errors"
	"io/fs"
	"os"
)

// The following declarations are stubs, because Windows has no Unix owners, modes or capabilities. Hard links are not detected either.

type fileID struct{}

func hardLinkID(fs.FileInfo) (id fileID, hasLinks bool) { return id, false }

func hasCapabilities(*os.File) bool { return false }

func inherit(*os.Root, string, string, fs.FileInfo) (lost []string) { return nil }

// EnterNode always fails on Windows. It is needed only in a pod on a Linux node.
func EnterNode() error { return errors.ErrUnsupported }
