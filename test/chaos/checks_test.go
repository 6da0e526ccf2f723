package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// CI runs no BREAK, so nothing else notices when the code that one replaces has moved.
func TestEachBreakFindsItsGuard(t *testing.T) {
	script, err := os.ReadFile("run.sh")
	require.NoError(t, err)
	guards := regexp.MustCompile(`file=(\S+) old='([^']+)'`).FindAllStringSubmatch(string(script), -1)
	require.NotEmpty(t, guards)
	require.Len(t, guards, strings.Count(string(script), " file="))
	for _, guard := range guards {
		source, err := os.ReadFile(filepath.Join("..", "..", guard[1]))
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(string(source), guard[2]), guard[0])
	}
}

func TestOutagesDoNotCountAsSilence(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	for name, c := range map[string]struct {
		outages []span
		want    time.Duration
	}{
		"none":           {nil, 10 * time.Second},
		"outside":        {[]span{{at(1), at(5)}, {at(25), at(30)}}, 10 * time.Second},
		"in the middle":  {[]span{{at(13), at(14)}}, 6 * time.Second},
		"over the start": {[]span{{at(5), at(12)}}, 8 * time.Second},
		"nested":         {[]span{{at(11), at(18)}, {at(12), at(13)}}, 2 * time.Second},
		"still open":     {[]span{{from: at(13)}}, 3 * time.Second},
		"throughout":     {[]span{{at(5), at(25)}}, 0},
	} {
		r := &record{outages: c.outages}
		assert.Equal(t, c.want, r.longestClear(&r.outages, span{at(10), at(20)}), name)
	}
}

func TestOnlyAFailureOfTheDeletionWebhookOrARestartExcusesADelete(t *testing.T) {
	const before = `apiserver_admission_webhook_fail_open_count{name="deletion.holdfast.dev",type="validating"} 1
apiserver_admission_webhook_fail_open_count{name="eviction.holdfast.dev",type="validating"} 2
apiserver_admission_webhook_rejection_count{name="deletion.holdfast.dev",type="validating"} 3
process_start_time_seconds 4
`
	for value, excuses := range map[string]bool{" 1\n": true, " 2\n": false, " 3\n": false, " 4\n": true} {
		after := strings.Replace(before, value, " 9\n", 1)
		assert.Equal(t, excuses, failuresIn(after) != failuresIn(before), after)
	}
}

func TestALeakIsGrowthAndWarmUpAndPeaksAreNot(t *testing.T) {
	for name, c := range map[string]struct {
		sample func(i int) int
		grew   bool
	}{
		"flat":       {func(int) int { return 100 }, false},
		"warm-up":    {func(i int) int { return min(20+i, 100) }, false},
		"late peaks": {func(i int) int { return 100 + i%2*i }, false},
		"leak":       {func(i int) int { return 100 + i/6 }, true},
	} {
		var samples []float64
		for i := range 360 {
			samples = append(samples, float64(c.sample(i)))
		}
		_, _, grew := trend(samples, 5)
		assert.Equal(t, c.grew, grew, name)
	}
}
