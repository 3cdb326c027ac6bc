package probe

import (
	"fmt"
	"testing"
)

func TestTheStatusCodeHasTheLastWord(t *testing.T) {
	for a, want := range map[answer]string{
		{200, "[+]api ok\nok\n"}: "[{readyz api true }]",
		{200, "ok"}:              "[{readyz  true }]",
		{500, "[+]api ok\n[-]caches failed: late"}: "[{readyz api true } {readyz caches false late}]",
		{503, "[+]api ok"}:                         "[{readyz api true } {readyz  false HTTP 503: [+]api ok}]",
	} {
		if got := fmt.Sprint(parse("readyz", a)); got != want {
			t.Errorf("%v: got %s, want %s", a, got, want)
		}
	}
}

func TestAPodThatIsKnownToBeUnhealthyOutweighsTheRest(t *testing.T) {
	if got := summarize([]Target{{Verdict: Healthy}, {Verdict: Unreachable}, {Verdict: Unhealthy}}).Verdict; got != Unhealthy {
		t.Errorf("got %s, want %s", got, Unhealthy)
	}
}
