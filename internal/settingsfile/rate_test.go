package settingsfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rates = map[string]struct {
	perSecond float64
	printed   string
}{
	"0": {0, "0"}, "0/m": {0, "0"}, "10": {10, "10/s"}, "10.0": {10, "10/s"}, "10/s": {10, "10/s"}, "0.5": {0.5, "30/m"}, ".5": {0.5, "30/m"},
	"600/m": {10, "10/s"}, "600 / m": {10, "10/s"}, "5000/h": {5000.0 / 3600, "5000/h"}, "300/15m": {1.0 / 3, "20/m"},
	"1/d": {1.0 / 86400, "1/d"}, "1e6": {1e6, "1000000/s"}, "2e-05": {0.00002, "0.00002/s"},
}

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range rates {
		got, err := parseRate(text)
		require.NoError(t, err, text)
		assert.Equal(t, want.perSecond, got, text)
		assert.Equal(t, want.printed, formatRate(got), text)
	}
}

func TestBadRatesAreNamed(t *testing.T) {
	for want, texts := range map[string][]string{
		"is not a rate: write": {"", "NaN", ".nan", "Inf", ".inf", "-Inf", "fast", "10s", "10/", "/s", "10/min", "10/ms", "1/0s", "1/2", "0,5", "5,000/h", "1_000", "0x10", "1e-999"},
		"is out of range":      {"-1", "-5/m", "0.5/d", "1e-99", "1000001", "1e99/d"},
		"the leading zero":     {"010", "010/m"},
	} {
		for _, text := range texts {
			_, err := parseRate(text)
			assert.ErrorContains(t, err, want, text)
		}
	}
}

func FuzzARateReadsBack(f *testing.F) {
	for text := range rates {
		f.Add(text)
	}
	f.Add("1.2345678901234567/d")
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := parseRate(text)
		if err != nil {
			return
		}
		again, err := parseRate(formatRate(rate))
		require.NoError(t, err)
		require.Equal(t, rate, again)
	})
}
