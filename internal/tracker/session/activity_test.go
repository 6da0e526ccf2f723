package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

const ms = time.Millisecond

var epoch = time.Unix(800_000_000, 0) // the start of a step

// model is a terminal as the kernel accounts for it.
type model struct {
	activity
	now, read       time.Time
	wakeups         uint64
	childCPU        time.Duration
	hidden, relayed bool
}

func newModel() *model { return &model{now: epoch, read: epoch.Add(-time.Hour)} }

func (m *model) press() {
	if !m.relayed {
		m.wakeups++
	}
	if m.now.Unix()/8 != m.read.Unix()/8 {
		m.read = m.now.Truncate(time.Second)
	}
}

func (m *model) poll() time.Duration {
	s := sample{began: m.now, ended: m.now, relayed: m.relayed, wakeups: m.wakeups, counted: true,
		processes: []proc.Process{{ChildCPU: m.childCPU.Truncate(10 * ms)}}}
	if !m.hidden {
		s.read = m.read
	}
	return m.observe(s)
}

func TestIdlenessIsNeverOverReportedAndAlwaysArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel()
		m.hidden = rapid.Bool().Draw(t, "hidden")
		m.relayed = !m.hidden && rapid.Bool().Draw(t, "relayed")
		require.Zero(t, m.poll(), "what came before the first sample is unknown")
		typed := m.now
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) { m.now = m.now.Add(time.Duration(rapid.IntRange(1, 200_000).Draw(t, "ms")) * ms) },
			"type": func(*rapid.T) { m.press(); typed = m.now },
			"wake": func(*rapid.T) { m.wakeups++ },
			"poll": func(t *rapid.T) {
				idle := m.poll()
				require.LessOrEqual(t, idle, m.now.Sub(typed))
				if !m.hidden {
					require.GreaterOrEqual(t, idle, m.now.Sub(typed)-proc.ReadStep-10*ms)
				}
			},
		})
	})
}

func TestWakeupsShowIdlenessWithinOneStep(t *testing.T) {
	m := newModel()
	m.press()
	m.poll()
	m.now = m.now.Add(3 * time.Second)
	assert.Equal(t, 3*time.Second, m.poll())
	m.press()
	assert.Zero(t, m.poll())
}

func TestCPUUseIsJudgedAlikeAtAnyPollRate(t *testing.T) {
	for _, gap := range []time.Duration{5 * ms, 100 * ms, 2 * time.Second, SampleInterval} {
		for percent, working := range map[int64]bool{0: false, 1: false, 3: true, 400: true} {
			m := newModel()
			idle := m.poll()
			for m.now.Sub(epoch) < time.Minute {
				m.now, m.childCPU = m.now.Add(gap), m.childCPU+time.Duration(int64(gap)*percent/100)
				m.wakeups++
				idle = m.poll()
			}
			if working {
				assert.Less(t, idle, time.Second, "%d%% every %s", percent, gap)
			} else {
				assert.Equal(t, time.Minute, idle, "%d%% every %s", percent, gap)
			}
		}
	}
}

func TestALongGapDoesNotDiluteABuild(t *testing.T) {
	m := newModel()
	m.poll()
	m.now, m.childCPU = m.now.Add(time.Hour), time.Second
	assert.Zero(t, m.poll())
}

func TestCPUIsCountedOnce(t *testing.T) {
	p := func(pid int, own, children time.Duration) proc.Process {
		return proc.Process{ID: proc.ID{PID: pid}, CPU: own, ChildCPU: children}
	}
	before := []proc.Process{p(1, 10, 0), p(2, 500, 0)}
	assert.EqualValues(t, 20, cpuBetween(before, []proc.Process{p(1, 10, 520)}), "a child was waited for")
	assert.EqualValues(t, 30, cpuBetween(before, []proc.Process{p(1, 40, 0)}), "a child left the terminal")
	assert.EqualValues(t, 75, cpuBetween(before, append([]proc.Process{p(3, 70, 5)}, before...)), "a child is new")
}
