// Package rollout decides the next step in rolling an OnDelete StatefulSet. It makes no API call.
package rollout

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// maxGap is how many missing ordinals a plan scans beyond the number of pods that exist.
const maxGap = 1000

// Plan is the state of a rollout and its next step.
type Plan struct {
	// Stale is set while the set's status is behind its spec, so that nothing can be planned.
	Stale bool
	// Replicas is how many pods the set wants, and Outdated how many pods run another revision.
	Replicas, Outdated int
	// Unavailable counts the pods that are missing, terminating, unready, or not yet ready for minReadySeconds.
	Unavailable int
	Options     Options
	// Queued is set while another set of the group is in the way.
	Queued bool
	// Done is set when every pod is updated and available.
	Done bool
	// Evict is the pod to replace now, or nil.
	Evict *corev1.Pod
	// Waits names what the rollout is waiting for or has skipped.
	Waits []Wait
	// RecheckAt is when a pod will have been ready for minReadySeconds, or zero.
	RecheckAt time.Time

	// broken is set if some outdated pod is not ready.
	broken bool
}

// Wait is one thing in a rollout's way. Pod is nil if there is no pod to point at.
type Wait struct {
	Pod     *corev1.Pod
	Message string
	// Held is set for a pod that was skipped.
	Held bool
}

// Blocked says why a pod must be left alone, or returns "" if it may be evicted.
type Blocked func(*corev1.Pod) string

// Next plans one step. pods may include some that are not the set's. No step takes an available pod
// while MaxUnavailable others are unavailable, and none at all is taken while that many are being replaced,
// which is what stops a bad revision.
func Next(set *appsv1.StatefulSet, pods []corev1.Pod, blocked Blocked, now time.Time) Plan {
	p := planner{Plan: Plan{Replicas: int(ptr.Deref(set.Spec.Replicas, 1)), Options: OptionsOf(set)}, set: set, blocked: blocked}
	if set.Status.ObservedGeneration < set.Generation || set.Status.UpdateRevision == "" {
		p.Stale = true
		p.Waits = []Wait{{Message: "the StatefulSet controller has not seen the latest change"}}
		return p.Plan
	}
	s := p.classify(pods, now)
	limit := p.Options.MaxUnavailable
	switch {
	case p.Options.Paused && p.Outdated > 0:
		p.Waits = []Wait{{Message: "the annotation " + hold.AnnotationRolloutPaused + " has paused the rollout"}}
	case s.settling < limit && len(s.broken)+len(s.healthy) > 0:
		if p.pick(s.broken); p.Evict == nil && p.Unavailable < limit {
			p.pick(s.healthy)
		}
	default:
		p.Done = s.unsettled == nil
	}
	if !p.Done && p.Evict == nil && len(p.Waits) == 0 {
		p.Waits = []Wait{*s.unsettled}
	}
	return p.Plan
}

type planner struct {
	Plan
	set     *appsv1.StatefulSet
	blocked Blocked
}

// candidates are a set's outdated pods, in the order in which they should be evicted.
type candidates struct {
	broken, healthy []*corev1.Pod
	// settling counts the pods that only time can make available, and unsettled is the first of them.
	settling  int
	unsettled *Wait
}

func (p *planner) classify(pods []corev1.Pod, now time.Time) candidates {
	byName := make(map[string]*corev1.Pod, len(pods))
	for i := range pods {
		if metav1.IsControlledBy(&pods[i], p.set) {
			byName[pods[i].Name] = &pods[i]
			if Outdated(p.set, &pods[i]) {
				p.Outdated++
			}
		}
	}
	first := 0
	if p.set.Spec.Ordinals != nil {
		first = int(p.set.Spec.Ordinals.Start)
	}
	ordered := p.set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement

	var s candidates
	wait := func(pod *corev1.Pod, format, name string) {
		if s.settling++; s.unsettled == nil {
			s.unsettled = &Wait{Pod: pod, Message: fmt.Sprintf(format, name)}
		}
	}
	// A tenant can set replicas to billions, so the loop is bounded by the pods that exist.
	for ordinal := first; ordinal < first+min(p.Replicas, len(byName)+maxGap); ordinal++ {
		name := fmt.Sprintf("%s-%d", p.set.Name, ordinal)
		pod := byName[name]
		switch {
		case pod == nil && ordered && len(s.broken) > 0:
			p.Unavailable++ // It will not be created until the broken pod below it is replaced.
		case pod == nil:
			wait(nil, "pod %s does not exist yet", name)
		case pod.DeletionTimestamp != nil:
			wait(pod, "pod %s is terminating", name)
		case !podstatus.IsTrue(pod, corev1.PodReady) && Outdated(p.set, pod):
			s.broken = append(s.broken, pod)
		case !podstatus.IsTrue(pod, corev1.PodReady):
			wait(pod, "updated pod %s is not ready", name)
		case p.availableAt(pod).After(now):
			wait(pod, "pod %s has not been ready for minReadySeconds", name)
			p.RecheckAt = p.availableAt(pod)
		case Outdated(p.set, pod):
			s.healthy = append(s.healthy, pod)
		}
	}
	p.Unavailable, p.broken = p.Unavailable+s.settling+len(s.broken), len(s.broken) > 0
	slices.Reverse(s.healthy)
	if ordered && len(s.broken) > 1 {
		// An ordered set replaces no pod while a lower one is unready, so only the lowest can be replaced.
		s.broken = s.broken[:1]
	}
	slices.Reverse(s.broken)
	return s
}

// availableAt is zero without minReadySeconds, so that a node's clock then plays no part.
func (p *planner) availableAt(pod *corev1.Pod) time.Time {
	if p.set.Spec.MinReadySeconds == 0 {
		return time.Time{}
	}
	readyAt := podstatus.Condition(pod, corev1.PodReady).LastTransitionTime.Time
	return apitime.Deadline(readyAt, time.Duration(p.set.Spec.MinReadySeconds)*time.Second)
}

func (p *planner) pick(pods []*corev1.Pod) {
	for _, pod := range pods {
		why := p.blocked(pod)
		if why == "" {
			p.Evict = pod
			return
		}
		p.Waits = append(p.Waits, Wait{Pod: pod, Held: true, Message: fmt.Sprintf("pod %s is held: %s", pod.Name, why)})
	}
}

// Outdated reports whether pod runs something other than set's update revision.
func Outdated(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey] != set.Status.UpdateRevision
}
