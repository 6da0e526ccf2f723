package extendcommand

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANameFitsAndReadsBack(t *testing.T) {
	for text, want := range map[string]string{"30m": "30m", "90m": "1h30m", "10h30m": "630m", "48h": "2d", "1h0m1s": "3601s"} {
		name, err := Name(text)
		require.NoError(t, err, text)
		got, ok := Asked(name)
		assert.True(t, ok, name)
		assert.Equal(t, want, got)
	}
	for text, want := range map[string]string{"30": "has no unit", "-5m": "positive", "0s": "positive", "1.5s": "whole seconds", "9h1s": "does not fit"} {
		_, err := Name(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestOnlyAPositiveDurationAsks(t *testing.T) {
	for name, want := range map[string]bool{"holdfast:+1h\n": true, "holdfast:+": false, "holdfast:+-1h": false, "holdfast:+soon": false, "holdfast:hold": false, "1h": false} {
		_, ok := Asked(name)
		assert.Equal(t, want, ok, name)
	}
}
