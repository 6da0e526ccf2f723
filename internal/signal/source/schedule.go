package source

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// Schedule is a window that recurs. Whether it is open follows from the time alone, so a restart changes nothing.
type Schedule struct {
	cron   *cron.SpecSchedule
	length time.Duration
	zone   *time.Location
}

func parseSchedule(spec v1alpha1.ScheduleSource) (s *Schedule, err error) {
	s = &Schedule{}
	if s.zone, err = time.LoadLocation(spec.TimeZone); err != nil || s.zone == time.Local {
		return nil, fmt.Errorf("timeZone: %q is unknown; use a name such as Europe/Berlin", spec.TimeZone)
	}
	if s.length, err = spec.Duration.Parse(); err != nil {
		return nil, fmt.Errorf("duration: %w", err)
	} else if s.length <= 0 {
		return nil, errors.New("duration: use more than 0s")
	}
	if strings.Contains(spec.Cron, "TZ=") {
		return nil, errors.New("cron: put the zone in timeZone")
	}
	parsed, err := cron.ParseStandard(strings.TrimSpace(spec.Cron))
	if err != nil {
		return nil, fmt.Errorf("cron: %w; write minute, hour, day, month and weekday (0 to 6, or SUN to SAT)", err)
	}
	var fixed bool
	if s.cron, fixed = parsed.(*cron.SpecSchedule); !fixed {
		return nil, errors.New("cron: @every has no fixed start; write minute, hour, day, month and weekday")
	}
	if s.cron.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("cron: there is no such day")
	}
	return s, nil
}

// Window returns the earliest window that has not closed, which may be yet to open.
func (s *Schedule) Window(now time.Time) (opens, closes time.Time) {
	opens = s.next(now.Add(-s.length)).In(s.zone)
	return opens, opens.Add(s.length)
}

// next returns the first start after a time. The library would skip a start when clocks go forward and repeat one when
// they go back, so it is asked about one fixed offset at a time. As in cron(8), a skipped start happens at the
// change, and a repeated one only the first time, unless the schedule is for every hour.
func (s *Schedule) next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	for at := after.In(s.zone); ; {
		begin, end := at.ZoneBounds()
		if end.IsZero() {
			end = at.AddDate(1, 0, 0)
		} else if !end.After(at) { // Package time gives such an end on the last day of a leap year.
			end = at.Add(duration.Day)
		}
		if !begin.IsZero() && s.cron.Hour&everyHour != everyHour {
			begin = begin.Add(max(0, offset(begin.Add(-time.Second))-offset(at)))
		}
		if begin.After(after) {
			after = begin.Add(-time.Second)
		}
		start := s.cron.Next(after.In(time.FixedZone("", int(offset(at).Seconds()))))
		switch {
		case start.IsZero(): // The library looks five years ahead, and 29 February can be eight away.
		case start.Before(end):
			return start
		case start.Before(end.Add(offset(end) - offset(at))):
			return end
		}
		at, after = end, end.Add(-time.Second)
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
