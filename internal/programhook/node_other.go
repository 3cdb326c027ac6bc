//go:build !linux

package programhook

import (
	"context"
	"errors"
)

// Enter works only in a pod.
func Enter(context.Context) (Machine, error) { return Machine{}, errors.ErrUnsupported }
