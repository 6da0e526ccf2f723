package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// parseLength reads a flag that takes a length of time.
func parseLength(flag, text string) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", flag, err)
	}
	if d < time.Second {
		return 0, fmt.Errorf("%s is %s: give at least 1s", flag, duration.Format(d))
	}
	return d, nil
}

// moment matches a day, a time of day and a zone, in upper case. Each is optional.
var moment = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|TODAY|TOMORROW)?[T ]?(\d\d?(?::\d\d){0,2}(?:\.\d+)?(?: ?[AP]M)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$`)

// parseMoment reads RFC 3339, or a part of it. With no zone it is in now's. A time alone is the next
// time that the clock shows it, and a day alone is the end of that day.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if _, err := duration.Parse(text); err == nil {
		return time.Time{}, fmt.Errorf("%.60q is a length of time: give it to --for", text)
	}
	invalid := fmt.Errorf(`%.60q is not a time: write one such as 2030-01-31T18:00:00Z, "2030-01-31 18:00", 18:00 or "tomorrow 9am"`, text)
	parts := moment.FindStringSubmatch(strings.Join(strings.Fields(strings.ToUpper(text)), " "))
	if parts == nil || parts[1]+parts[2] == "" {
		return time.Time{}, invalid
	}
	dayText, clockText, zoneText := parts[1], strings.ReplaceAll(parts[2], " ", ""), strings.Replace(parts[3], "UTC", "Z", 1)
	valid := true
	read := func(text string, layouts ...string) time.Time {
		for _, layout := range layouts {
			if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
				return t
			}
		}
		valid = false
		return time.Time{}
	}
	if zoneText != "" {
		now = now.In(read(zoneText, "Z07:00", "Z0700", "Z07").Location())
	}
	day, daysLater := now, 0
	switch dayText {
	case "", "TODAY":
	case "TOMORROW":
		daysLater++
	default:
		day = read(dayText, time.DateOnly)
	}
	var clock time.Time
	if clockText == "" {
		daysLater++
	} else {
		clock = read(clockText, time.TimeOnly, "15:04", "3:04PM", "3PM")
	}
	if !valid {
		return time.Time{}, invalid
	}
	on := func(days int) time.Time {
		return time.Date(day.Year(), day.Month(), day.Day()+days, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	if dayText == "" && !on(0).After(now) {
		daysLater++
	}
	return on(daysLater), nil
}
