// Package maintenance reads maintenance windows, and says when they are open.
package maintenance

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the container image has no time zone files
	"unicode"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const clockLayout = "15:04"

// Closed returns the reason why the maintenance windows allow no disruption now, and the time when the next window opens. The reason is ""
// if a window is open, or if there are no windows. The time is zero if no window will open.
//
// A window is open whenever the wall clock in the window's time zone shows a time between its start and its end. When daylight saving time
// begins, a window therefore loses the skipped hour. When daylight saving time ends, a window that covers the repeated hour is open during
// both occurrences of that hour.
func Closed(windows []v1alpha1.Window, now time.Time) (why string, opens time.Time) {
	if len(windows) == 0 {
		return "", now
	}
	zones := make([]*time.Location, len(windows))
	for i, w := range windows {
		var err error
		if zones[i], err = time.LoadLocation(w.TimeZone); err != nil {
			return fmt.Sprintf("spec.windows[%d] has the unknown time zone %q", i, w.TimeZone), time.Time{}
		}
	}
	// Search 15 days ahead, because a weekly window can miss a week. That happens if the whole window lies within the hour that is skipped
	// when daylight saving time begins.
	for t := now.Truncate(time.Minute); t.Sub(now) < 15*24*time.Hour; t = t.Add(time.Minute) {
		for i, w := range windows {
			local := t.In(zones[i])
			if !within(w, local) {
				continue
			}
			if t.After(now) {
				return "the next window opens " + local.Format("Mon 2 Jan 15:04 MST"), t
			}
			return "", now
		}
	}
	return "no maintenance window ever opens", time.Time{}
}

func within(w v1alpha1.Window, local time.Time) bool {
	opensOn := func(day time.Weekday) bool {
		return len(w.Days) == 0 || slices.ContainsFunc(w.Days, func(days string) bool {
			first, last, _ := parseDays(days)
			return (day-first+7)%7 <= (last-first+7)%7
		})
	}
	today, yesterday := local.Weekday(), (local.Weekday()+6)%7
	// Times in the form HH:MM can be compared as strings. The string is built by hand because time.Format is too slow here: the search for
	// the next window calls this function once for each minute of up to 15 days.
	hour, minute, _ := local.Clock()
	clock := string([]byte{'0' + byte(hour/10), '0' + byte(hour%10), ':', '0' + byte(minute/10), '0' + byte(minute%10)})
	if w.Start < w.End {
		return opensOn(today) && w.Start <= clock && clock < w.End
	}
	return (opensOn(today) && w.Start <= clock) || (opensOn(yesterday) && clock < w.End)
}

var windowPattern = regexp.MustCompile(`^(?:([A-Za-z,-]+) )?(\d\d?:\d\d)-(\d\d?:\d\d)(?: (\S+))?$`)

// FormatWindow formats a window in the syntax that ParseWindow accepts. The result always includes the time zone.
func FormatWindow(w v1alpha1.Window) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", strings.Join(w.Days, ","), w.Start, w.End, cmp.Or(w.TimeZone, "UTC")))
}

// ParseWindow parses "[DAY,...] HH:MM-HH:MM [ZONE]". A range of days is expanded into single days.
func ParseWindow(s string) (v1alpha1.Window, error) {
	parts := windowPattern.FindStringSubmatch(strings.Join(strings.Fields(s), " "))
	if parts == nil {
		return v1alpha1.Window{}, errors.New("the format must be [DAY,...] HH:MM-HH:MM [ZONE]")
	}
	start, startErr := time.Parse(clockLayout, parts[2])
	end, endErr := time.Parse(clockLayout, parts[3])
	w := v1alpha1.Window{Start: start.Format(clockLayout), End: end.Format(clockLayout), TimeZone: parts[4]}
	if startErr != nil || endErr != nil {
		return w, errors.New("times must be between 00:00 and 23:59")
	}
	if _, err := time.LoadLocation(w.TimeZone); err != nil || isOnlyKnownHere(w.TimeZone) {
		return w, fmt.Errorf("%q is not a known time zone: use a name such as Europe/Berlin", w.TimeZone)
	}
	for name := range strings.FieldsFuncSeq(parts[1], func(r rune) bool { return r == ',' }) {
		first, last, ok := parseDays(name)
		if !ok {
			return w, fmt.Errorf("%q is not a day or a range of days: use a form such as Sat or Mon-Fri", name)
		}
		for i := range (last-first+7)%7 + 1 {
			if day := ((first + i) % 7).String()[:3]; !slices.Contains(w.Days, day) {
				w.Days = append(w.Days, day)
			}
		}
	}
	return w, nil
}

// isOnlyKnownHere recognizes what a machine keeps among its time zones, such as localtime or right/UTC. The zones that the controller knows
// all start with a capital letter.
func isOnlyKnownHere(zone string) bool {
	return zone == "Local" || (zone != "" && !unicode.IsUpper(rune(zone[0])))
}

// parseDays parses a day such as "Sat", or a range such as "Mon-Fri". A range may wrap around the end of the week, as in "Fri-Mon".
func parseDays(days string) (first, last time.Weekday, ok bool) {
	parse := func(name string) (day time.Weekday) {
		for day <= time.Saturday && !strings.EqualFold(name, day.String()) && !strings.EqualFold(name, day.String()[:3]) {
			day++
		}
		return day
	}
	from, to, isRange := strings.Cut(days, "-")
	first, last = parse(from), parse(to)
	if !isRange {
		last = first
	}
	return first, last, max(first, last) <= time.Saturday
}
