package ready

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAWaitEndsOnlyOnACauseThatLasts(t *testing.T) {
	crashed := State{Cause: Cause{Message: "crashed", Log: "a\nb"}}
	away := State{Progress: "away"}
	for want, look := range map[string]func(second int) State{
		"10s: web is not ready: crashed; its log ends:\n    a\n    b": func(int) State { return crashed },
		"30s: <nil>": func(second int) State {
			if second%6 == 0 {
				return State{Done: second == 30}
			}
			return crashed
		},
		"1m0s: web was not ready in time: the API server does not answer": func(int) State { return away },
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began := time.Now()
			err := Waiter{
				What: "web", Interval: time.Second, StuckTimeout: 10 * time.Second, Report: func(State) {},
				Look: func(context.Context) (State, error) {
					if state := look(int(time.Since(began).Seconds())); state.Progress != away.Progress {
						return state, nil
					}
					return State{}, apierrors.NewServiceUnavailable("")
				},
			}.Wait(ctx)
			if got := fmt.Sprint(time.Since(began), ": ", err); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
