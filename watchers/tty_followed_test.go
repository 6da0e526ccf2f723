package watchers

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

type versionedPod string

func (versionedPod) GetNamespace() string         { return "team" }
func (versionedPod) GetUID() types.UID            { return "uid" }
func (p versionedPod) GetResourceVersion() string { return string(p) }
func (versionedPod) Pod() *corev1.Pod             { return nil }

func TestAWatchIsTrustedOnlyIfItCoversTheRecordedProbe(t *testing.T) {
	pods := &followedPods[versionedPod]{byUID: map[types.UID]*followedPod[versionedPod]{}}
	watch, pod := &nodeWatch{}, versionedPod("1")
	recorded := func() Observation[[]Session] { return Observation[[]Session]{State: Absent, At: time.Now()} }
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()

	unlisted := pods.entry(pod)
	pods.admit(ctx, []versionedPod{pod}, func(versionedPod) bool { return false }, func(versionedPod) string { return "worker" })
	pods.probed(unlisted, pod, outlook{watch: watch})
	assert.Nil(t, pods.watchOf(pod, recorded()), "a report during a probe that began before the listing is dropped")

	earlier := Observation[[]Session]{State: Absent, At: time.Now().Add(-time.Second)}
	pods.probed(pods.entry(pod), pod, outlook{watch: watch})
	assert.Same(t, watch, pods.watchOf(pod, recorded()))
	assert.Nil(t, pods.watchOf(pod, earlier), "the poller did not record the probe")
	assert.Nil(t, pods.watchOf(pod, Observation[[]Session]{At: time.Now()}), "it failed")
	assert.Nil(t, pods.watchOf("2", recorded()), "the pod has changed")
	watch.ended.Store(true)
	assert.Nil(t, pods.watchOf(pod, recorded()))
}
