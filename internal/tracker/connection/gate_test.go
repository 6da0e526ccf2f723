package connection

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// counters returns a request for forwards in a made-up network namespace, and a function that sets its counters.
func counters(t *testing.T) (Request, func(loopback, dialled, established int)) {
	dir := t.TempDir()
	folder := filepath.Join(dir, "7", "net")
	require.NoError(t, os.MkdirAll(folder, 0o700))
	return Request{Forwards: true, Network: proc.At(dir).Network(7)}, func(loopback, dialled, established int) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "dev"), fmt.Appendf(nil, "face |bytes\n    lo: %7d 1\n", loopback), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "snmp"), fmt.Appendf(nil, "Ip: 1\nTcp: names\nTcp: 1 200 120000 -1 %d 0 0 0 %d 0\n", dialled, established), 0o600))
	}
}

func TestTheTableIsReadOnlyIfTheCountersAllowANewForward(t *testing.T) {
	r, set := counters(t)
	var g gate
	for _, step := range []struct {
		loopback, dialled, established int
		want                           bool
		why                            string
	}{
		{0, 0, 0, false, "there is no connection"},
		{0, 5, 5, false, "the pod dialled other hosts"},
		{100, 6, 7, true, "something dialled over loopback"},
		{200, 6, 7, false, "that is only traffic"},
		{300, 7, 1, false, "it has closed again"},
		{400, 7, 2, true, "it was not established before"},
	} {
		set(step.loopback, step.dialled, step.established)
		assert.Equal(t, step.want, g.open(r, false, nil, time.Now()), step.why)
	}
	r.Ports = []int{80}
	assert.True(t, g.open(r, false, nil, time.Now()), "a port was chosen")
	assert.False(t, g.open(r, true, nil, time.Now()))
	set(400, 7, 1)
	assert.True(t, g.open(r, true, nil, time.Now()), "a connection has closed")
}

func TestPodsThatKeepConnectingToThemselvesShareARation(t *testing.T) {
	r, set := counters(t)
	gates, ration, now, reads := make([]gate, 50), NewRation(), time.Now(), 0
	const scans = 30
	for i := 1; i <= scans; i++ {
		set(i, i, 2)
		now = now.Add(sharedInterval)
		for j := range gates {
			if gates[j].open(r, false, ration, now) {
				reads++
			}
		}
	}
	assert.Greater(t, reads, len(gates)+scans/2)
	assert.LessOrEqual(t, reads, len(gates)+sharedBurst+scans)
	assert.True(t, new(gate).open(r, false, ration, now), "a quiet pod does not wait for them")
}
