package pdb

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/watchers"
)

// A visit is admitted before its process exists, so one poll would be too early. These are the
// pauses between the polls that follow it, until one finds the pod in use.
var (
	afterTerminalVisit = milliseconds(25, 25, 25, 25, 50, 50, 100, 200, 500, 1000)
	afterOtherVisit    = milliseconds(250, 750)
)

func milliseconds(counts ...int) (pauses []time.Duration) {
	for _, count := range counts {
		pauses = append(pauses, time.Duration(count)*time.Millisecond)
	}
	return pauses
}

// pollOnChange polls a pod out of turn when there is reason to expect news.
func (r *Reconciler) pollOnChange(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], _ requeue.Queue) {
	before, pod := e.ObjectOld, e.ObjectNew
	switch {
	case pod.DeletionTimestamp != nil:
	case before.Annotations[hold.AnnotationVisits] != pod.Annotations[hold.AnnotationVisits]:
		pauses := afterOtherVisit
		if visits := hold.Visits(pod); len(visits) > 0 && visits[len(visits)-1].TTY {
			pauses = afterTerminalVisit
		}
		r.pollUntilPresent(pod, pauses)
	case before.Status.PodIP != pod.Status.PodIP || !equality.Semantic.DeepEqual(podstatus.Containers(before), podstatus.Containers(pod)):
		// A tracker that has just started is spared the backoff that it earned while it was down.
		r.watcher.PollNow(pod)
	}
}

func (r *Reconciler) pollUntilPresent(pod *corev1.Pod, pauses []time.Duration) {
	r.watcher.PollNow(pod)
	if len(pauses) == 0 {
		return
	}
	time.AfterFunc(pauses[0], func() {
		// The pod is read again, since a poll with an old copy would undo a newer container ID.
		current, _ := r.scope.EnrolledPod(context.Background(), client.ObjectKeyFromObject(pod))
		if current != nil && r.watcher.Get(current).State != watchers.Present {
			r.pollUntilPresent(current, pauses[1:])
		}
	})
}
