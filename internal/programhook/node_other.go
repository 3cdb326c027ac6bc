//go:build !linux

package programhook

import (
	"context"
	"errors"
)

// Enter always fails on this platform, because it is only meant to run in a pod on a Linux node.
func Enter(context.Context) (Machine, error) { return Machine{}, errors.ErrUnsupported }

// SpaceOf implements Machine.Space.
func SpaceOf(string) (Space, error) { return Space{}, errors.ErrUnsupported }
