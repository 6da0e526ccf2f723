package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	podCount = 3
	// shortestTimeout is the least time after which the webhook gives up on a tracker or the API server.
	shortestTimeout = time.Second
	// blindMargin covers the time it takes us to notice that a replica has gone, and the API server to find another.
	blindMargin = 2 * time.Second
)

// The node's own image has busybox, and the tracker comes from the build.
const statefulSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: bench, labels: {holdfast.dev/protect: "true"}}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: bench}}
  template:
    metadata: {labels: {app: bench}}
    spec:
      shareProcessNamespace: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - {name: shell, image: "holdfast-pause:dev", volumeMounts: [{name: logins, mountPath: /logins, readOnly: true}]}
        - {name: holdfast-tracker, image: "holdfast-pause:dev", command: [/build/holdfast-tracker], volumeMounts: [{name: build, mountPath: /build, readOnly: true}]}
      volumes:
        - {name: logins, hostPath: {path: %q}}
        - {name: build, hostPath: {path: %q}}
`

// holds has people log in to a StatefulSet's pods while those are evicted and updated. The first
// pod has one login from start to end, so that every fault meets a held pod.
type holds struct {
	*world
	resident *login
	final    sync.Once

	mu     sync.Mutex
	logins map[types.UID]*login
}

func newHolds(w *world) *holds {
	w.trackers = newLink("trackers", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	w.trackers.Start()
	return &holds{world: w, logins: map[types.UID]*login{}}
}

func podName(i int) string { return fmt.Sprintf("bench-%d", i) }

func (h *holds) start(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(h.path("logins"), 0o755), h.apply(ctx, fmt.Sprintf(statefulSet, podCount, h.path("logins"), h.path("bin")))); err != nil {
		return err
	}
	err := await(ctx, "the first login", func(ctx context.Context) (err error) {
		h.resident, err = h.logIn(ctx, podName(0))
		return err
	})
	if err != nil {
		return err
	}
	return await(ctx, "the first hold", func(ctx context.Context) error {
		h.check(ctx)
		return unless(h.resident.budgeted.Load(), "the pod has no budget")
	})
}

func (h *holds) churn(ctx context.Context) {
	var users sync.WaitGroup
	defer users.Wait()
	for i := range podCount {
		name := podName(i)
		evictor, visitor := h.random("evict "+name), h.random("visit "+name)
		users.Go(func() {
			for pause(ctx, around(evictor, h.pace(700*time.Millisecond))) {
				h.evict(ctx, name)
			}
		})
		if i > 0 {
			users.Go(func() {
				for pause(ctx, 300*time.Millisecond) {
					if l, err := h.logIn(ctx, name); err == nil {
						pause(ctx, around(visitor, h.pace(6*time.Second)))
						h.logOut(context.WithoutCancel(ctx), l)
						pause(ctx, around(visitor, h.pace(3*time.Second)))
					}
				}
			})
		}
	}
	for r, revision := h.random("template"), 0; pause(ctx, around(r, h.pace(15*time.Second))); revision++ {
		_ = h.revise(ctx, fmt.Sprint(revision)) // There will be another.
	}
}

func (h *holds) revise(ctx context.Context, revision string) error {
	return h.patch(ctx, object("apps/v1", "StatefulSet", "bench"), `{"spec": {"template": {"metadata": {"annotations": {"revision": %q}}}}}`, revision)
}

// evict tries once. Of a login that has no budget yet, only this can tell whether the webhook should have saved it.
func (h *holds) evict(ctx context.Context, name string) {
	var pod corev1.Pod
	// A new pod is left alone for a moment, or nobody would ever get in.
	if h.api.Get(ctx, key(name), &pod) != nil || !running(&pod) || (h.loginTo(pod.UID) == nil && time.Since(pod.CreationTimestamp.Time) < 6*time.Second) {
		return
	}
	l, attempt := h.loginTo(pod.UID), span{from: time.Now()}
	err := h.clientset.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}).Do(ctx).Error()
	attempt.to = time.Now()
	inUse := l != nil && h.loginTo(pod.UID) == l
	switch {
	case inUse && apierrors.IsTooManyRequests(err):
		h.count(actRefused)
	case err != nil:
	case !inUse:
		h.count(actEvicted)
	case l.budgeted.Load():
		h.verify(ctx, l)
	default:
		pause(ctx, blindMargin)
		wide := span{attempt.from.Add(-blindMargin), attempt.to.Add(blindMargin)}
		slow, blind := attempt.to.Sub(attempt.from) >= shortestTimeout, h.longestClear(&h.blind, wide) < wide.to.Sub(wide.from)
		if slow || blind || h.outdatedPod(ctx, &pod) {
			h.count("excused: a login with no budget yet was evicted while the webhook could not see it")
		} else if ctx.Err() == nil {
			h.violate("pod %s was evicted %s after a login, with the webhook and its tracker in working order", name, attempt.from.Sub(l.since))
		}
	}
}

// outdatedPod reports whether the operator's rollout may have got there first, having judged the pod
// before the login. Evicting a pod that is ending succeeds too.
func (h *holds) outdatedPod(ctx context.Context, pod *corev1.Pod) bool {
	var set appsv1.StatefulSet
	return h.api.Get(ctx, key("bench"), &set) != nil || set.Status.UpdateRevision != pod.Labels[appsv1.StatefulSetRevisionLabel]
}

func running(pod *corev1.Pod) bool {
	ready := pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
	for _, container := range pod.Status.ContainerStatuses {
		ready = ready && container.Ready
	}
	return ready
}

func (h *holds) check(ctx context.Context) {
	for _, l := range h.openLogins() {
		h.verify(ctx, l)
	}
}

func (h *holds) settled(ctx context.Context) error {
	var set appsv1.StatefulSet
	var pods corev1.PodList
	var budgets policyv1.PodDisruptionBudgetList
	if err := h.revise(ctx, "last"); err != nil {
		return err
	}
	h.final.Do(func() {
		h.logOut(ctx, h.resident)
	})
	inNamespace := client.InNamespace(namespace)
	if err := errors.Join(h.api.Get(ctx, key("bench"), &set), h.api.List(ctx, &pods, inNamespace), h.api.List(ctx, &budgets, inNamespace)); err != nil {
		return err
	}
	err := errors.Join(
		unless(len(budgets.Items) == 0, "%d budgets remain with nobody logged in", len(budgets.Items)),
		unless(len(pods.Items) == podCount, "there are %d pods", len(pods.Items)),
		unless(set.Status.ObservedGeneration == set.Generation && set.Status.CurrentRevision == set.Status.UpdateRevision, "the rollout is not complete"))
	for _, pod := range pods.Items {
		updated := pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision
		err = errors.Join(err, unless(updated && running(&pod), "pod %s is outdated or not ready", pod.Name))
	}
	if err != nil {
		return err
	}
	// By chance no eviction so far may have met an idle pod.
	if err := h.requireCounted(actEvicted); err != nil {
		h.evict(ctx, podName(0))
		return err
	}
	// Our evictions had ended when the last revision was made, so the operator replaced every pod.
	for range pods.Items {
		h.count(actRolled)
	}
	return nil
}
