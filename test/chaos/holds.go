package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	podCount = 2
	// shortestTimeout is the least time after which the webhook gives up on a tracker or the API server,
	// or the node tracker on a container.
	shortestTimeout = 500 * time.Millisecond
	// blindMargin covers the time it takes us to notice that a replica has gone, and the API server to find another.
	blindMargin = 2 * time.Second
)

// holds has people log in to a StatefulSet's pods while those are evicted and updated. The first
// pod has one login from start to end, so that a pod is held during every fault.
type holds struct {
	*world
	tracker   tracker
	set       string
	longLogin *login
}

func newHolds(w *world, t tracker, set string) *holds { return &holds{world: w, tracker: t, set: set} }

func (h *holds) podName(i int) string { return fmt.Sprintf("%s-%d", h.set, i) }

func (h *holds) start(ctx context.Context) error {
	selector, template := h.podTemplate(h.set, h.tracker)
	err := h.create(ctx, &appsv1.StatefulSet{ObjectMeta: optedIn(h.set, nil), Spec: appsv1.StatefulSetSpec{
		Replicas:            new(int32(podCount)),
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Selector:            selector,
		Template:            template,
	}})
	if err != nil {
		return err
	}
	if h.longLogin, err = h.logins.await(ctx, h.podName(0), h.tracker, h.kubectlExec); err != nil {
		return err
	}
	return h.logins.awaitBudget(ctx, h.longLogin)
}

func (h *holds) churn(ctx, faults context.Context) error {
	var users errgroup.Group
	for i := range podCount {
		name := h.podName(i)
		users.Go(func() error {
			for r := h.random("evict " + name); pause(faults, around(r, h.pace(700*time.Millisecond))); {
				h.tryEviction(ctx, name)
			}
			return nil
		})
		if i > 0 {
			users.Go(func() error { return h.logInAndOut(ctx, faults, name) })
		}
	}
	for r, revision := h.random("template "+h.set), 0; pause(faults, around(r, h.pace(15*time.Second))); revision++ {
		_ = h.revise(ctx, fmt.Sprint(revision)) // There will be another.
	}
	if err := users.Wait(); err != nil {
		return err
	}
	err := await(ctx, "the last revision", func(ctx context.Context) error { return h.revise(ctx, "last") })
	return errors.Join(err, h.logins.logOut(ctx, h.longLogin))
}

func (h *holds) logInAndOut(ctx, faults context.Context, name string) error {
	for r := h.random("visit " + name); pause(faults, 300*time.Millisecond); {
		l, err := h.logins.begin(ctx, name, h.tracker, h.kubectlExec)
		if err != nil {
			continue
		}
		pause(faults, around(r, h.pace(6*time.Second)))
		if err := h.logins.logOut(ctx, l); err != nil {
			return err
		}
		pause(faults, around(r, h.pace(3*time.Second)))
	}
	return nil
}

func (h *holds) revise(ctx context.Context, revision string) error {
	return h.patch(ctx, object("apps/v1", "StatefulSet", h.set), `{"spec": {"template": {"metadata": {"annotations": {"revision": %q}}}}}`, revision)
}

// tryEviction evicts once. It also checks a login that has no budget yet, because only the caller of an
// eviction knows when it happened, and so whether the webhook should have refused it.
func (h *holds) tryEviction(ctx context.Context, name string) {
	var pod corev1.Pod
	if h.api.Get(ctx, key(name), &pod) != nil || !running(&pod) {
		return
	}
	l := h.logins.to(pod.UID)
	// A new pod is left alone for a moment, or nobody would ever get in.
	if l == nil && time.Since(pod.CreationTimestamp.Time) < 6*time.Second {
		return
	}
	attempt, err := h.evict(ctx, name, pod.UID)
	inUse := l != nil && h.logins.to(pod.UID) == l
	switch {
	case inUse && apierrors.IsTooManyRequests(err):
		h.count(h.tracker.qualify(sawRefused))
	case err != nil:
	case !inUse:
		h.count(h.tracker.qualify(sawEvicted))
	case l.budgeted.Load():
		_, _ = h.logins.verify(ctx, l) // If this fails, logOut checks again.
	default:
		pause(ctx, blindMargin)
		wide := span{attempt.from.Add(-blindMargin), attempt.to.Add(blindMargin)}
		if attempt.length() >= shortestTimeout || h.longestClear(&h.blind, wide) < wide.length() || h.outdated(ctx, &pod) {
			h.count("excused: a login with no budget yet was evicted while the webhook could not see it")
		} else if ctx.Err() == nil {
			h.violate("pod %s was evicted %s after a login, with the webhook and its %s in working order", name, attempt.from.Sub(l.since), h.tracker)
		}
	}
}

// outdated reports whether the operator's rollout may have evicted the pod first, having found it idle
// before the login. Our eviction of a terminating pod would then succeed too.
func (h *holds) outdated(ctx context.Context, pod *corev1.Pod) bool {
	var set appsv1.StatefulSet
	return h.api.Get(ctx, key(h.set), &set) != nil || set.Status.UpdateRevision != pod.Labels[appsv1.StatefulSetRevisionLabel]
}

func (h *holds) settled(ctx context.Context) error {
	var set appsv1.StatefulSet
	setErr := h.api.Get(ctx, key(h.set), &set)
	pods, err := h.podsOf(ctx, h.set)
	if err := errors.Join(setErr, err); err != nil {
		return err
	}
	err = errors.Join(
		unless(len(pods) == podCount, "%s has %d pods", h.set, len(pods)),
		unless(set.Status.ObservedGeneration == set.Generation && set.Status.CurrentRevision == set.Status.UpdateRevision, "the rollout of %s is not complete", h.set))
	for _, pod := range pods {
		updated := pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision
		err = errors.Join(err, unless(updated && running(&pod), "pod %s is outdated or not ready", pod.Name))
	}
	if err != nil {
		return err
	}
	// By chance no eviction so far may have hit an idle pod.
	if err := h.requireCounted(h.tracker.qualify(sawEvicted)); err != nil {
		h.tryEviction(ctx, h.podName(0))
		return err
	}
	// Our evictions had ended when the last revision was made, so the operator replaced every pod.
	for range pods {
		h.count(h.tracker.qualify(sawRolled))
	}
	return nil
}
