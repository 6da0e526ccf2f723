package duration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute,
		"1d": Day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "-1d1h": -25 * time.Hour,
	} {
		got, err := Parse(" " + text + "\n")
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"30": "write 30s for seconds or 30m for minutes", "5 sec": "write 5s", "1 Hour 30 mins": "write 1h30m", "2 days": "write 2d",
		"": "such as 90s", "1d-1h": "such as", "1d12": "such as", "1d1d": "such as", "106752d": "292 years", "106751d24h": "292 years",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestFormatLeavesOutZeroes(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"0s": 0, "500ms": time.Second / 2, "10m": 10 * time.Minute, "1m30s": 90 * time.Second,
		"1h": time.Hour, "1h0m10s": time.Hour + 10*time.Second, "36h": 36 * time.Hour, "2d": 2 * Day,
	} {
		assert.Equal(t, want, Format(d))
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"90s", "-1.5d3h0.25s", "5", "5 sec", "106751d23h", "\x1b[2J\n", strings.Repeat("9", 999)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if standard, err := time.ParseDuration(text); err == nil {
			require.Equal(t, standard, d)
		}
		if err != nil {
			require.Less(t, len(err.Error()), 800)
			require.False(t, strings.ContainsAny(err.Error(), "\x1b\r\n"), "%q", err)
			return
		}
		again, err := Parse(Format(d))
		require.NoError(t, err)
		require.Equal(t, d, again)
	})
}
