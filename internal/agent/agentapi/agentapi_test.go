package agentapi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnUnusableGracePeriodGetsTheDefault(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "1d": 24 * time.Hour, "": 15 * time.Minute, "soon": 15 * time.Minute, "-1s": 15 * time.Minute,
	} {
		assert.Equal(t, want, GracePeriod(text), text)
	}
}
