package maintenance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestWindowsFollowTheWallClock(t *testing.T) {
	const night, short = "Sat 22:00-02:00 Europe/Berlin", "Sun 02:00-03:00 Europe/Berlin"
	for _, test := range []struct{ window, at, want string }{
		{night, "2026-01-10T01:00:00+01:00", "the next window opens Sat 10 Jan 22:00 CET"},
		{night, "2026-01-10T22:00:00+01:00", ""},
		{night, "2026-01-11T01:00:00+01:00", ""},
		{night, "2026-01-11T02:00:00+01:00", "the next window opens Sat 17 Jan 22:00 CET"},
		// On March 29, daylight saving time skips the hour from 02:00 to 03:00, so the window does not open until a week later.
		{short, "2026-03-29T01:30:00+01:00", "the next window opens Sun 5 Apr 02:00 CEST"},
		// On October 25, the hour from 02:00 to 03:00 occurs twice, and the window is open both times.
		{short, "2026-10-25T02:30:00+02:00", ""},
		{short, "2026-10-25T02:30:00+01:00", ""},
		{"9:00-9:00", "2026-01-10T08:59:00Z", ""},
	} {
		window, err := ParseWindow(test.window)
		at, _ := time.Parse(time.RFC3339, test.at)
		if got, _ := Closed([]v1alpha1.Window{window}, at); err != nil || got != test.want {
			t.Errorf("%s at %s: got %q (%v), want %q", test.window, test.at, got, err, test.want)
		}
	}
}

func FuzzParseWindow(f *testing.F) {
	for _, seed := range []string{"sat,Sunday 22:00-2:00 Europe/Berlin", "24:00-01:00", "Caturday 1:00-2:00", "1:00-2:00 ../x", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		w, err := ParseWindow(s)
		if err != nil {
			return
		}
		if why, _ := Closed([]v1alpha1.Window{w}, time.Unix(0, 0)); len(w.Start) != 5 || len(w.End) != 5 || why == "no maintenance window ever opens" {
			t.Error(fmt.Sprint(w), why)
		}
	})
}

func TestAWindowTakesRangesOfDays(t *testing.T) {
	for days, want := range map[string]string{"Mon-Fri": "Mon,Tue,Wed,Thu,Fri", "fri-monday,Sat": "Fri,Sat,Sun,Mon", "Wed-Wed": "Wed", "Mon-": "", "Mon-Tue-Wed": ""} {
		w, err := ParseWindow(days + " 01:00-02:00")
		if got := strings.Join(w.Days, ","); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %s, %v", days, got, err)
		}
	}
	var open []string
	for day := range 7 {
		at := time.Date(2026, 1, 4+day, 1, 30, 0, 0, time.UTC)
		if within(v1alpha1.Window{Days: []string{"Sat-Mon"}, Start: "01:00", End: "02:00"}, at) {
			open = append(open, at.Format("Mon"))
		}
	}
	if got := strings.Join(open, ","); got != "Sun,Mon,Sat" {
		t.Errorf("Sat-Mon is open on %s", got)
	}
}

func TestAZoneThatOnlyThisMachineKnowsIsRefused(t *testing.T) {
	for _, zone := range []string{"localtime", "Local", "posixrules", "right/UTC", "posix/Europe/Berlin"} {
		if _, err := ParseWindow("00:00-23:59 " + zone); err == nil {
			t.Errorf("the zone %s was accepted", zone)
		}
	}
}
