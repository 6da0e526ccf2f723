package reaper

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

func TestARateThatBreaksObservationIsExplained(t *testing.T) {
	scans := settings.Default().Watchers.Heartbeat
	assert.Empty(t, rateWarning(scans, 1000))
	scans.Rate = 1
	assert.Empty(t, rateWarning(scans, 15))
	warnings := rateWarning(scans, 16)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "more than 15s apart")
	assert.Contains(t, warnings[0].Message, "at least 16 scans in 5s")
}
