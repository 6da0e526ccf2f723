package webhook_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestAnEvictionWhoseProbeGetsNoTurnIsRefused(t *testing.T) {
	for name, leader := range map[string]bool{"leader": true, "standby": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pod, released := fakepods.Pod("dev"), fakepods.Pod("released")
				released.Annotations = map[string]string{hold.AnnotationRelease: hold.ReleaseOnce}
				e := newEvictions(t, pod, released, heldPod("held"))
				e.Configure("watchers: {tty: {rate: 1/h}}")
				poller, err := watchers.NewPoller(watchers.Config[string, *corev1.Pod, []watchers.Session]{
					Name:  "tty",
					Topic: bus.NewTopic("pods", (*corev1.Pod).GetName),
					List:  func(context.Context) ([]*corev1.Pod, error) { return nil, nil },
					Probe: func(context.Context, *corev1.Pod) (watchers.State, []watchers.Session, error) {
						return watchers.Absent, nil, nil
					},
					Tuning: watchers.Tuning(e.Cache.Settings().Get().Watchers.TTY),
				})
				require.NoError(t, err)
				if leader {
					go func() { assert.NoError(t, poller.Start(t.Context())) }()
					synctest.Wait()
				}
				e.watchWith(poller)

				require.Empty(t, e.evict("dev"), "the first probe has a turn")
				assert.Contains(t, e.evict("dev"), "raise watchers.tty.rate", "someone may have logged in since")
				assert.Nil(t, e.drain(pod), "no deadline starts for a pod that may be idle")
				assert.Contains(t, e.evict("held"), "is held")
				assert.Empty(t, e.evict("released"))

				time.Sleep(time.Hour)
				assert.Empty(t, e.evict("dev"))
			})
		})
	}
}

func TestUnderARateOnlyAProbeThatMayNotHaveRunKeepsAPod(t *testing.T) {
	for name, c := range map[string]struct {
		tty        string
		failingFor time.Duration
		refused    bool
	}{
		"no rate":                              {"{timeout: 5s}", 0, false},
		"no turn, or a hung tracker":           {"{rate: 1, timeout: 5s}", 0, true},
		"perhaps hung for the unknown timeout": {"{rate: 1, timeout: 5s}", time.Hour, false},
		"an old failure, and surely no turn":   {"{rate: 1, timeout: 1s}", time.Hour, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := newEvictions(t, fakepods.Pod("dev"))
				e.Configure("watchers: {tty: " + c.tty + "}")
				e.polled = e.Unreachable(watchers.Absent)
				e.Clock.Step(c.failingFor)
				e.watchWith(waiting{e})
				assert.Equal(t, c.refused, e.evict("dev") != "")
			})
		})
	}

	e := newEvictions(t, fakepods.Pod("dev"))
	e.Configure("watchers: {tty: {rate: 1}}")
	e.watchWith(e)
	e.seen = e.Unreachable(watchers.Absent)
	assert.Empty(t, e.evict("dev"), "a probe that ran and failed leaves the last known state")
}

func TestUnderARateAStandbyStillLetsGoOfAHungTracker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := fakepods.Pod("dev")
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: hold.ConditionUnreachable, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour)),
		})
		e := newEvictions(t, pod)
		e.Clock.SetTime(time.Now())
		e.Configure("watchers: {tty: {rate: 1000, timeout: 5s}}")
		e.polled = e.Unreachable(watchers.Unknown)
		e.watchWith(waiting{e})
		assert.Empty(t, e.evict("dev"))
	})
}

// waiting is a watcher whose live probes end only when the caller gives up.
type waiting struct{ *evictions }

func (w waiting) Refresh(ctx context.Context, _ *corev1.Pod) hold.Observation {
	<-ctx.Done()
	return w.polled
}
