package proc

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheTimeOfBootFollowsOnlyAStepOfTheClock(t *testing.T) {
	var c bootClock
	boot, up := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC), time.Duration(0)
	read := func(step, pause time.Duration) time.Duration {
		up += time.Hour
		now := boot.Add(up + step)
		return c.bootTime(now.Add(-pause), up, now.Add(pause)).Sub(boot)
	}
	assert.Zero(t, read(0, 0))
	assert.Zero(t, read(time.Second, 0))
	assert.Zero(t, read(-time.Second, 0))
	assert.Zero(t, read(0, time.Minute), "the tracker was paused between its readings")
	assert.Equal(t, 2*time.Second, read(2*time.Second, 0))
	assert.Equal(t, 2*time.Second, read(1500*time.Millisecond, 0))
	assert.Equal(t, -time.Minute, read(-time.Minute, 0))
}
