package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A login is someone at work in a pod.
type login struct {
	pod     string
	uid     types.UID
	tracker tracker
	since   time.Time
	hangUp  func()
	// budgeted is set once the pod has been seen with a budget. From then on no fault excuses an eviction.
	budgeted atomic.Bool
	// limit is the earliest time at which the hold may end while the login is open. Most have none.
	limit atomic.Pointer[time.Time]
	// failuresBefore is set before anyone deletes the pod. No budget stops a delete, so a later failure of the
	// webhook excuses the pod's loss, and sets excused.
	failuresBefore atomic.Pointer[webhookFailures]
	excused        atomic.Bool
}

func (l *login) withinLimit() bool {
	limit := l.limit.Load()
	return limit == nil || time.Now().Before(*limit)
}

// logins keeps the open logins of every workload, and checks that their pods are not removed.
type logins struct {
	*world

	mu    sync.Mutex
	byPod map[types.UID]*login
}

// A loginFunc returns once a session is open in pod. The session lasts until hangUp, even if the API server restarts.
type loginFunc func(ctx context.Context, pod *corev1.Pod) (hangUp func(), err error)

// begin tries once.
func (s *logins) begin(ctx context.Context, name string, t tracker, enter loginFunc) (*login, error) {
	var before, after corev1.Pod
	if err := s.api.Get(ctx, key(name), &before); err != nil {
		return nil, err
	}
	// The budget of an earlier login may be on its way out, and must not be taken for this one's.
	if budget, err := s.hasBudget(ctx, before.UID); err != nil || budget || !running(&before) {
		return nil, errors.Join(err, errors.New("the pod is not ready for a login"))
	}
	hangUp, err := enter(ctx, &before)
	if err != nil {
		return nil, err
	}
	l := &login{pod: name, uid: before.UID, tracker: t, since: time.Now(), hangUp: hangUp}
	if err := s.api.Get(ctx, key(name), &after); err != nil || after.UID != l.uid || !running(&after) {
		hangUp()
		return nil, errors.Join(err, errors.New("the pod went as the login began"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byPod[l.uid] = l
	return l, nil
}

func (s *logins) await(ctx context.Context, name string, t tracker, enter loginFunc) (l *login, err error) {
	err = await(ctx, "a login to pod "+name, func(ctx context.Context) (err error) {
		l, err = s.begin(ctx, name, t, enter)
		return err
	})
	return l, err
}

func (s *logins) awaitBudget(ctx context.Context, l *login) error {
	return await(ctx, "a hold on pod "+l.pod, func(ctx context.Context) error {
		_, err := s.verify(ctx, l)
		return errors.Join(err, unless(l.budgeted.Load(), "it has no budget"))
	})
}

// logOut first makes sure that the pod is still there, however long the API server takes to say.
func (s *logins) logOut(ctx context.Context, l *login) error {
	defer s.end(l)
	return await(ctx, "a last check of pod "+l.pod, func(ctx context.Context) error {
		_, err := s.verify(ctx, l)
		return err
	})
}

func (s *logins) end(l *login) {
	s.mu.Lock()
	delete(s.byPod, l.uid)
	s.mu.Unlock()
	l.hangUp()
}

func (s *logins) to(uid types.UID) *login {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byPod[uid]
}

func (s *logins) check(ctx context.Context) {
	s.mu.Lock()
	open := slices.Collect(maps.Values(s.byPod))
	s.mu.Unlock()
	for _, l := range open {
		_, _ = s.verify(ctx, l)
	}
}

// verify reports whether the pod is gone or terminating. It reads the budget, then the pod, then whether the login
// is still open, so that on a slow machine a logout between two reads is not taken for a violation.
func (s *logins) verify(ctx context.Context, l *login) (gone bool, err error) {
	wasBudgeted := l.budgeted.Load()
	budget, budgetErr := s.hasBudget(ctx, l.uid)
	var pod corev1.Pod
	if err = s.api.Get(ctx, key(l.pod), &pod); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	gone = apierrors.IsNotFound(err) || pod.UID != l.uid || pod.DeletionTimestamp != nil
	readAt, protected, limit := time.Now(), wasBudgeted && l.withinLimit(), l.limit.Load()
	switch {
	case s.to(l.uid) != l: // It has ended, perhaps before the reads.
	case gone && protected && s.excuse(ctx, l):
	case gone && protected && limit != nil:
		s.violate("held pod %s (%s) was removed %s before its hold could end", l.pod, l.tracker, limit.Sub(readAt).Round(time.Millisecond))
	case gone && protected:
		s.violate("held pod %s (%s) was removed, %s into a login that is still open", l.pod, l.tracker, time.Since(l.since).Round(time.Second))
	case protected && budgetErr == nil && !budget:
		s.count("unprotected: checks that found a held pod without its budget")
	case !gone && budget && !l.budgeted.Swap(true):
		s.count(l.tracker.qualify(sawHeld))
	}
	return gone, nil
}

func (s *logins) hasBudget(ctx context.Context, uid types.UID) (bool, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := s.api.List(ctx, &budgets, client.InNamespace(namespace))
	return slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		owner := metav1.GetControllerOf(&budget)
		return owner != nil && owner.UID == uid
	}), err
}

// settled fails while any budget remains. Call it once every workload has settled.
func (s *logins) settled(ctx context.Context) error {
	var budgets policyv1.PodDisruptionBudgetList
	err := s.api.List(ctx, &budgets, client.InNamespace(namespace))
	for _, budget := range budgets.Items {
		err = errors.Join(err, errors.New("budget "+budget.Name+" remains with nobody logged in"))
	}
	return err
}
