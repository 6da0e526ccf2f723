package deadline

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/hold/apps"
)

func TestTheApplicationIsToldOnceAcrossFailuresAndRestarts(t *testing.T) {
	f := newFixture(t)
	f.Patch(f.pod, `{"metadata": {"annotations": {"holdfast.dev/notify": "8888/drain"}}}`)
	f.Patch(f.node, cordon)
	f.evict()

	f.notifyErr = errors.New("connection refused")
	assert.Len(t, f.after(time.Second), 1, "the terminals do not wait for the application")
	f.after(notifyRetry)
	assert.Equal(t, []string{"NotifyFailed: Could not tell the pod of its deadline: connection refused"}, f.Events())

	f.notifyErr = nil
	f.after(notifyRetry)
	f.restart()
	f.after(time.Minute)
	require.Len(t, f.notices, 1)
	assert.Equal(t, apps.Notice{
		Event: apps.Started, Namespace: "team", Pod: "dev", Cause: apps.CauseDrain, RequestedBy: "drainer",
		Deadline: time.Date(2030, 1, 1, 13, 1, 1, 0, time.UTC), SecondsLeft: new(3590),
	}, f.notices[0])

	f.Patch(f.node, uncordon)
	f.after(time.Second)
	f.after(time.Second)
	require.Len(t, f.notices, 2)
	assert.Equal(t, apps.Cancelled, f.notices[1].Event)
}
