package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/monok8s/kubectl-monok8s/internal/osimage"
)

// architecture returns the architecture for the entry, which a program itself states. It also refuses what only a program may do without.
func (r Request) architecture(ctx context.Context) (architecture string, err error) {
	architecture = r.Architecture()
	if info, err := os.Stat(r.Image); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		// A pipe can be read only once, which must be to pack it.
		if r.Output == "" {
			return "", errors.New("without --output, this must be a regular file")
		}
		return architecture, nil
	}
	err = r.readImage(ctx, "reading", r.Image, func(image *osimage.Image) error {
		switch {
		case r.Output == "" && len(r.From) > 0:
			return errors.New("a patch is for a packed file, so --from needs --output")
		case r.Output == "" && !image.IsProgram:
			return errors.New("this is no program, and an OS image is always packed: pass --output")
		case r.Output == "" && !isPlainProgram(r.Image):
			return errors.New("the program is compressed, but a node would get it as it is served: unpack it, or pass --output")
		case image.IsProgram && image.Architecture == "" && architecture == "":
			return errors.New("the program's architecture is not known: pass --arch")
		case image.Architecture != "" && architecture != "" && image.Architecture != architecture:
			return fmt.Errorf("the program is for %s, but --arch says %s", image.Architecture, architecture)
		}
		architecture = cmp.Or(architecture, image.Architecture)
		return nil
	})
	return architecture, err
}

func isPlainProgram(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return osimage.IsProgram(file)
}
