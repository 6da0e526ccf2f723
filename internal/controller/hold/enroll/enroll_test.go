package enroll

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

// newPod returns a cluster with a pod that has opted in, and a function that reconciles the pod once a watch has
// delivered that version of it. A retry has no version.
func newPod(t *testing.T) (*fakepods.Cluster, *corev1.Pod, func(seen *corev1.Pod) error) {
	pod := fakepods.Pod("dev")
	delete(pod.Labels, hold.LabelPodUID)
	c := fakepods.New(t, pod)
	e := &enroller{client: c.Client, cache: c.Cache, recorder: events.NewRecorder(c, "Enroll"), clock: c.Clock, seen: newSightings()}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	var request reconcile.Request
	return c, fakepods.Get(c, pod), func(seen *corev1.Pod) error {
		if seen != nil {
			e.seen.add(&metav1.PartialObjectMetadata{ObjectMeta: seen.ObjectMeta}, queue)
			request, _ = queue.Get()
			queue.Done(request)
		}
		_, err := e.Reconcile(t.Context(), request)
		return err
	}
}

func TestEnrollingIsOneWriteHoweverThePodChangesMeanwhile(t *testing.T) {
	c, created, reconcile := newPod(t)
	c.Patch(created.DeepCopy(), `{"metadata": {"annotations": {"scheduled": "true"}}}`)
	scheduled := fakepods.Get(c, created)

	require.NoError(t, reconcile(created))
	require.NoError(t, reconcile(scheduled))
	assert.True(t, hold.Enrolled(fakepods.Get(c, created)))
	assert.EqualValues(t, 1, c.Calls.Load())

	c.Patch(created.DeepCopy(), `{"metadata": {"labels": {"`+hold.LabelPodUID+`": null}}}`)
	require.NoError(t, reconcile(fakepods.Get(c, created)))
	assert.True(t, hold.Enrolled(fakepods.Get(c, created)), "a label that is removed comes back")
}

func TestAFailedWriteIsRetriedOnTheLivePod(t *testing.T) {
	c, pod, reconcile := newPod(t)
	c.Fail = func(string, runtime.Object) error { return errors.New("etcd is down") }
	require.Error(t, reconcile(pod))
	c.Fail = nil
	require.NoError(t, reconcile(nil))
	assert.True(t, hold.Enrolled(fakepods.Get(c, pod)))
}

// slowLists is an API server whose lists of pods last until answer is closed.
type slowLists struct {
	metadata.ResourceInterface
	begun  atomic.Int32
	answer chan struct{}
}

func (s *slowLists) Namespace(string) metadata.ResourceInterface { return s }

func (s *slowLists) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	s.begun.Add(1)
	<-s.answer
	return &metav1.PartialObjectMetadataList{}, nil
}

func TestFewWorkersHoldAPageOfPodsAtOnce(t *testing.T) {
	c := fakepods.New(t)
	synctest.Test(t, func(t *testing.T) {
		pods := &slowLists{answer: make(chan struct{})}
		e := &enroller{pods: pods, cache: c.Cache, lists: semaphore.NewWeighted(listsAtOnce)}
		for range workers {
			go func() { assert.NoError(t, e.enrollAll(t.Context(), "team")) }()
		}
		synctest.Wait()
		assert.EqualValues(t, 8, pods.begun.Load())
		close(pods.answer)
		synctest.Wait()
		assert.EqualValues(t, workers, pods.begun.Load())
	})
}
