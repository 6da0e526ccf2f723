package source

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

func moment(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

// Berlin's clocks go from 02:00 to 03:00 on 2027-03-28, and from 03:00 to 02:00 on 2027-10-31.
func TestWindows(t *testing.T) {
	const berlin = "Europe/Berlin"
	for name, c := range map[string]struct{ cron, length, zone, now, opens, closes string }{
		"before":                   {"0 22 * * 5", "60h", berlin, "2027-01-08T20:59:59Z", "2027-01-08T22:00:00+01:00", "2027-01-11T10:00:00+01:00"},
		"its last second":          {"0 22 * * FRI", "60h", berlin, "2027-01-11T08:59:59Z", "2027-01-08T22:00:00+01:00", "2027-01-11T10:00:00+01:00"},
		"as it closes":             {"0 22 * * 5", "60h", berlin, "2027-01-11T09:00:00Z", "2027-01-15T22:00:00+01:00", "2027-01-18T10:00:00+01:00"},
		"over the change":          {"0 22 * * 5", "60h", berlin, "2027-03-29T08:30:00Z", "2027-03-26T22:00:00+01:00", "2027-03-29T11:00:00+02:00"},
		"a skipped start":          {"30 2 * * *", "1h", berlin, "2027-03-28T00:00:00Z", "2027-03-28T03:00:00+02:00", "2027-03-28T04:00:00+02:00"},
		"inside a skipped start":   {"30 2 * * *", "1h", berlin, "2027-03-28T01:59:59Z", "2027-03-28T03:00:00+02:00", "2027-03-28T04:00:00+02:00"},
		"a repeated start":         {"30 2 * * *", "10m", berlin, "2027-10-31T00:00:00Z", "2027-10-31T02:30:00+02:00", "2027-10-31T02:40:00+02:00"},
		"is not repeated":          {"30 2 * * *", "10m", berlin, "2027-10-31T01:35:00Z", "2027-11-01T02:30:00+01:00", "2027-11-01T02:40:00+01:00"},
		"unless it is hourly":      {"30 * * * *", "10m", berlin, "2027-10-31T01:35:00Z", "2027-10-31T02:30:00+01:00", "2027-10-31T02:40:00+01:00"},
		"a skipped midnight":       {"@daily", "1h", "America/Havana", "2027-03-14T00:00:00Z", "2027-03-14T01:00:00-04:00", "2027-03-14T02:00:00-04:00"},
		"a change of half an hour": {"15 2 * * *", "1h", "Australia/Lord_Howe", "2027-10-02T12:00:00Z", "2027-10-03T02:30:00+11:00", "2027-10-03T03:30:00+11:00"},
		"a leap year's last day":   {"0 9 * * *", "1h", berlin, "2040-12-31T12:00:00Z", "2041-01-01T09:00:00+01:00", "2041-01-01T10:00:00+01:00"},
		"eight years ahead":        {"0 0 29 2 *", "1d", "", "2096-03-02T00:00:00Z", "2104-02-29T00:00:00Z", "2104-03-01T00:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := parseSchedule(v1alpha1.ScheduleSource{Cron: c.cron, Duration: v1alpha1.Duration(c.length), TimeZone: c.zone})
			require.NoError(t, err)
			opens, closes := s.Window(moment(t, c.now))
			assert.Equal(t, []string{c.opens, c.closes}, []string{opens.Format(time.RFC3339), closes.Format(time.RFC3339)})
		})
	}
}

func TestAScheduleSelectsWhileAWindowIsOpen(t *testing.T) {
	s := sourceOf(t, nil, `schedule: {cron: "0 22 * * 5", duration: 60h}`)
	answer, err := s.Poll(t.Context(), moment(t, "2027-01-08T21:00:00Z"))
	require.NoError(t, err)
	assert.Equal(t, signal.Unselected, answer.All)
	assert.Equal(t, time.Hour, answer.Next)

	answer, err = s.Poll(t.Context(), moment(t, "2027-01-10T10:00:00Z"))
	require.NoError(t, err)
	assert.Equal(t, signal.Due, answer.All)
	assert.Equal(t, 24*time.Hour, answer.Next)
}

func FuzzSchedule(f *testing.F) {
	f.Add("0 22 * * 5", uint8(0), uint32(1806195600))
	f.Add("*/7 1-3 L * ?", uint8(1), uint32(0))
	f.Add("@yearly", uint8(2), uint32(4_000_000_000))
	zones := []string{"Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca", ""}
	f.Fuzz(func(t *testing.T, cron string, zone uint8, seconds uint32) {
		s, err := parseSchedule(v1alpha1.ScheduleSource{Cron: cron, Duration: "90m", TimeZone: zones[int(zone)%len(zones)]})
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		opens, closes := s.Window(now)
		require.True(t, closes.After(now))
		// An operator that starts at any time before the end finds the same window.
		again, _ := s.Window(closes.Add(-time.Second))
		require.True(t, again.Equal(opens), "%s, then %s", opens, again)
	})
}
