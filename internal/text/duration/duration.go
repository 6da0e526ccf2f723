// Package duration reads and writes lengths of time as people do. It imports only the standard library,
// so every binary can use it.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Day is 24 hours, whatever the calendar says.
const Day = 24 * time.Hour

const number = `(?:\d+\.?\d*|\.\d+)`

var (
	bareNumber = regexp.MustCompile(`^[+-]?` + number + `$`)
	withDays   = regexp.MustCompile(`^([+-]?)(` + number + `)d([\d.].*)?$`)
	word       = regexp.MustCompile(`[a-z]+`)

	// spelledUnits only feeds suggestions: one spelling is accepted, so that files stay alike.
	spelledUnits = map[string]string{
		"msec": "ms", "msecs": "ms", "millis": "ms", "millisecond": "ms", "milliseconds": "ms",
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
		"day": "d", "days": "d",
	}
)

// Parse reads Go's duration syntax, plus a leading count of 24-hour days: "90s", "1d12h".
// Zero and negative values parse, so callers check the range. An error quotes the text and
// says how to write it.
func Parse(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if d, ok := parse(text); ok {
		return d, nil
	}
	if _, ok := parse(text + "m"); ok && bareNumber.MatchString(text) && len(text) <= 20 {
		return 0, fmt.Errorf("%q has no unit: write %[1]ss for seconds or %[1]sm for minutes", text)
	}
	fixed := word.ReplaceAllStringFunc(strings.ToLower(text), func(w string) string {
		if unit, ok := spelledUnits[w]; ok {
			return unit
		}
		return w
	})
	if d, ok := parse(strings.Join(strings.Fields(fixed), "")); ok {
		return 0, fmt.Errorf("%.60q is not a duration: write %s", text, Format(d))
	}
	return 0, fmt.Errorf("%.60q is not a duration: write a number and a unit (ms, s, m, h or d), such as 90s or 1d12h, under 292 years", text)
}

func parse(text string) (time.Duration, bool) {
	m := withDays.FindStringSubmatch(text)
	if m == nil {
		d, err := time.ParseDuration(text)
		return d, err == nil
	}
	sign, count, tail := m[1], m[2], m[3]
	hours, err := time.ParseDuration(count + "h")
	if err != nil {
		return 0, false
	}
	var rest time.Duration
	if tail != "" {
		if rest, err = time.ParseDuration(tail); err != nil || tail == "0" {
			return 0, false
		}
	}
	if hours > (math.MaxInt64-rest)/24 {
		return 0, false
	}
	if sign == "-" {
		return -(hours*24 + rest), true
	}
	return hours*24 + rest, true
}

// Format writes d as a person would: "10m" rather than "10m0s". Parse reads it back.
func Format(d time.Duration) string {
	if d > 0 && d%Day == 0 {
		return fmt.Sprintf("%dd", d/Day)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
