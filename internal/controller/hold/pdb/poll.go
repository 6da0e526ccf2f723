package pdb

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// An exec or attach is admitted before its process exists, so a single poll would be too early. These
// are the pauses, in milliseconds, between the polls that follow it, until one finds the pod in use.
var (
	afterTerminalVisit = []int{25, 25, 25, 25, 50, 50, 100, 200, 500, 1000}
	afterOtherVisit    = []int{250, 750}
)

// pollOnChanges polls pods that are new, or whose options have changed. A pod that its node's tracker follows would
// otherwise keep its observation. Those that exist at the start are left to the first sweep, which asks once for each node.
func (r *Reconciler) pollOnChanges(ctx context.Context) error {
	r.cache.Settings().OnChange(func(before, now settings.Settings) {
		if a, b := before.Holds, now.Holds; a.Work != b.Work || a.IdleTimeout != b.IdleTimeout || a.MaxIdleTimeout != b.MaxIdleTimeout {
			r.pollAll(r.cache.Probed())
		}
	})
	r.cache.OnPodChange(func(before, after *podcache.Record) {
		switch {
		case after == nil || !r.cache.IsProbed(after) || !r.watcher.Running():
		case before == nil:
			r.watcher.PollNow(after.Pod())
		default:
			r.pollOnChange(before.Pod(), after.Pod())
		}
	})
	return r.cache.OnParentChange(ctx, r.pollAll)
}

func (r *Reconciler) pollAll(records []*podcache.Record) {
	for _, record := range records {
		r.watcher.PollKey(record.Key())
	}
}

// pollOnChange polls a pod ahead of the next sweep when an update suggests that its sessions have changed.
func (r *Reconciler) pollOnChange(before, pod *corev1.Pod) {
	switch {
	case before.Annotations[hold.AnnotationVisits] != pod.Annotations[hold.AnnotationVisits]:
		pauses := afterOtherVisit
		if visits := hold.Visits(pod); len(visits) > 0 && visits[len(visits)-1].TTY {
			pauses = afterTerminalVisit
		}
		r.watcher.PollNow(pod)
		go r.pollUntilPresent(pod, pauses)
	case before.Status.PodIP != pod.Status.PodIP || !equality.Semantic.DeepEqual(podstatus.Containers(before), podstatus.Containers(pod)):
		// The tracker may have just started, and must not wait out the backoff from when it was down.
		r.watcher.PollNow(pod)
	}
}

// pollUntilPresent polls by key, and so with the latest copy of the pod, for as long as the watcher knows it.
func (r *Reconciler) pollUntilPresent(pod *corev1.Pod, pauses []int) {
	key := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(pod)}
	for _, pause := range pauses {
		time.Sleep(time.Duration(pause) * time.Millisecond)
		if r.watcher.Get(pod).State == watchers.Present || !r.watcher.PollKey(key) {
			return
		}
	}
}

// retryFailed polls a held pod whose last probe failed, and returns when to do so again, or zero. Under a low rate
// a sweep can take longer than holds.unknownTimeout, and a single failure would then end the hold.
func (r *Reconciler) retryFailed(facts hold.Facts, verdict hold.Verdict) time.Time {
	if !verdict.Held || !verdict.Unsure || r.cache.Settings().Get().Watchers.TTY.Rate == 0 {
		return time.Time{}
	}
	r.watcher.PollNow(facts.Pod)
	return facts.Now.Add(facts.Options.UnknownTimeout / 4)
}
