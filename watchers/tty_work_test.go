package watchers_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/watchers"
)

type fixedProbe struct {
	session *watchers.Session
	err     error
}

func (p fixedProbe) Busy(context.Context) (*watchers.Session, error) { return p.session, p.err }

func probeListingIdle(t *testing.T, at watchers.TTYEndpoints) watchers.Observation[[]watchers.Session] {
	t.Helper()
	return probeWith(t, runningPod(), watchers.TTYConfig{Locate: located(at, nil), ListIdle: true})
}

func TestABusyProbesSessionGoesIdleAfterItsLastActivity(t *testing.T) {
	probe := func(p fixedProbe) watchers.Observation[[]watchers.Session] {
		return probeListingIdle(t, watchers.TTYEndpoints{Busy: p, BusyURL: "never asked", IdleTimeout: time.Hour})
	}
	seen := probe(fixedProbe{session: &watchers.Session{Reason: "a\x1b kernel", LastActive: time.Now()}})
	assert.Equal(t, watchers.Present, seen.State)
	assert.Equal(t, []watchers.Session{{Kind: watchers.SessionBusy, Reason: "a kernel"}}, seen.Value)

	long := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	seen = probe(fixedProbe{session: &watchers.Session{LastActive: long}})
	assert.Equal(t, watchers.Absent, seen.State)
	assert.Equal(t, []watchers.Session{{Kind: watchers.SessionBusy, LastActive: long}}, seen.Value)

	assert.Equal(t, watchers.Present, probe(fixedProbe{session: &watchers.Session{}}).State)
	assert.Equal(t, watchers.Absent, probe(fixedProbe{}).State)
	assert.Equal(t, watchers.Unknown, probe(fixedProbe{err: errors.New("refused")}).State)
}

func TestATerminalThatDoesNotCountIsStillListedAsOpen(t *testing.T) {
	at := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 1, "sessions": [{"kind": "terminal", "terminal": "pts/0"}]}`)), Work: "cpu"}
	seen := probeListingIdle(t, at)
	assert.Equal(t, watchers.Absent, seen.State)
	require.Len(t, seen.Value, 1)
	assert.Equal(t, "pts/0", seen.Value[0].Terminal)

	at = watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 0, "sessions": []}`)), Work: "gpu"}
	assert.ErrorContains(t, probeListingIdle(t, at).Err, `"gpu" is no kind of work`)
}

func TestIgnoredSessionsAreNeitherInUseNorIdle(t *testing.T) {
	at := watchers.TTYEndpoints{IdleTimeout: time.Minute, Sidecar: serve(t, answer(`{"total": 3, "sessions": [
		{"command": "probe"}, {"command": "probe", "idleSeconds": 90}, {"command": "bash", "idleSeconds": 90}]}`))}
	seen := probeWith(t, runningPod(), watchers.TTYConfig{
		Locate: located(at, nil), ListIdle: true,
		Ignore: func(_ *corev1.Pod, s watchers.Session) bool { return s.Command == "probe" },
	})
	assert.Equal(t, watchers.Absent, seen.State)
	require.Len(t, seen.Value, 1)
	assert.Equal(t, "bash", seen.Value[0].Command)
}
