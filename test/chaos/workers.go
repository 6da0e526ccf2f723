package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine/nodedrain"
)

// workers deletes Machines that each have a held pod and an ordinary one on their Node. In turn, the wait
// ends with a logout or with the grace period. One Machine waits from before the first fault until after the last.
type workers struct {
	*world
	cloud *cloud
	long  *worker

	mu    sync.Mutex
	byUID map[string]*worker
}

type worker struct {
	machine *v1alpha1.Machine
	sidecar *simulatedSidecar
	login   *login
	// deleted is just before we asked for the Machine's deletion.
	deleted time.Time

	// These are guarded by workers.mu. The deadline is zero until the deletion.
	deadline time.Time
	pods     []*corev1.Pod
}

func newWorkers(w *world) *workers {
	s := &workers{world: w, byUID: map[string]*worker{}}
	s.cloud = newCloud(w, "workers", func(string) {}, s.onDelete)
	return s
}

func (s *workers) start(ctx context.Context) (err error) {
	if err := s.cloud.start(ctx); err != nil {
		return err
	}
	if s.long, err = s.launch(ctx, "worker-long", forever); err != nil {
		return err
	}
	if err := s.terminate(ctx, s.long, forever); err != nil {
		return err
	}
	return s.awaitDrain(ctx, s.long)
}

func (s *workers) churn(ctx, faults context.Context) error {
	return s.together(func() error {
		<-faults.Done()
		grace := secondsPast(s.long.deleted)
		s.setDeadline(s.long, grace)
		if err := s.awaitPatch(ctx, s.long.machine, `{"spec": {"terminationGracePeriod": %q}}`, grace); err != nil {
			return err
		}
		return s.awaitEnd(ctx, s.long, sawWorkerWaited)
	}, func() error {
		r := s.random("workers")
		for serial := 0; serial == 0 || pause(faults, around(r, s.pace(2*time.Second))); serial++ {
			if err := s.cycle(ctx, faults, fmt.Sprintf("worker-%d", serial), serial%2 == 0, around(r, 5*time.Second).Round(time.Second)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *workers) cycle(ctx, faults context.Context, name string, logOut bool, wait time.Duration) error {
	grace := wait
	if logOut {
		grace = forever
	}
	w, err := s.launch(ctx, name, grace)
	if err != nil {
		return err
	}
	if err := s.terminate(ctx, w, grace); err != nil {
		return err
	}
	if !logOut {
		return s.awaitEnd(ctx, w, "nodes: Machines that waited for a short deadline")
	}
	if err := s.awaitDrain(ctx, w); err != nil {
		return err
	}
	pause(faults, wait)
	if err := s.logins.logOut(ctx, w.login); err != nil {
		return err
	}
	return s.awaitEnd(ctx, w, sawWorkerDrained)
}

// launch returns a Machine whose pods run, one of them with a budget.
func (s *workers) launch(ctx context.Context, name string, grace time.Duration) (*worker, error) {
	w := &worker{machine: &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}}
	w.machine.Spec.ProviderRef = &v1alpha1.ProviderReference{Name: s.cloud.name}
	w.machine.Spec.TerminationGracePeriod = v1alpha1.Duration(grace.String())
	if err := s.create(ctx, w.machine); err != nil {
		return nil, err
	}
	uid := string(w.machine.UID)
	if err := await(ctx, "the Node of "+name, func(context.Context) error { return s.cloud.joined(uid) }); err != nil {
		return nil, err
	}
	w.sidecar = newSimulatedSidecar()
	ordinary, err := s.simulatePod(ctx, name+"-ordinary", nodeName(uid), nil)
	if err != nil {
		return nil, err
	}
	held, err := s.simulatePod(ctx, name+"-held", nodeName(uid), w.sidecar)
	if err != nil {
		return nil, err
	}
	if w.login, err = s.logins.await(ctx, held.Name, simulated, w.sidecar.enter); err != nil {
		return nil, err
	}
	w.pods = []*corev1.Pod{ordinary, held}
	s.mu.Lock()
	s.byUID[uid] = w
	s.mu.Unlock()
	return w, s.logins.awaitBudget(ctx, w.login)
}

func (s *workers) terminate(ctx context.Context, w *worker, grace time.Duration) error {
	w.deleted = time.Now()
	s.setDeadline(w, grace)
	return await(ctx, "the deletion of "+w.machine.Name, func(ctx context.Context) error { return client.IgnoreNotFound(s.api.Delete(ctx, w.machine)) })
}

func (s *workers) setDeadline(w *worker, grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.deadline = w.deleted.Add(grace)
	// A pod is told to stop early enough to have its own grace period.
	w.login.limit.Store(new(w.deadline.Add(-podGrace)))
}

// awaitDrain returns once only the held pod is left.
func (s *workers) awaitDrain(ctx context.Context, w *worker) error {
	return await(ctx, "the drain of "+w.machine.Name, func(context.Context) error {
		return unless(len(s.podsOf(w)) <= 1, "its ordinary pod is still there")
	})
}

func (s *workers) awaitEnd(ctx context.Context, w *worker, outcome string) error {
	uid := string(w.machine.UID)
	err := await(ctx, "the end of "+w.machine.Name, func(ctx context.Context) error {
		var machine v1alpha1.Machine
		if err := s.api.Get(ctx, key(w.machine.Name), &machine); !isGone(err, w.machine.Name) {
			return errors.Join(err, fmt.Errorf("it is still there: %v", machine.Status.Conditions))
		}
		return unless(len(s.podsOf(w)) == 0, "a pod on its Node was never told to stop")
	})
	if err != nil {
		return err
	}
	s.logins.end(w.login)
	w.sidecar.Close()
	s.count(outcome)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byUID, uid)
	return nil
}

func (s *workers) podsOf(w *worker) []*corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(w.pods)
}

// onDelete reads nothing from the API server: this program acts as the kubelet, so it knows which pods still run.
func (s *workers) onDelete(uid string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch w := s.byUID[uid]; {
	case w == nil || w.deadline.IsZero():
		s.violate("the instance of Machine %s was deleted, and nobody had deleted the Machine", uid)
	case len(w.pods) > 0 && time.Now().Before(w.deadline):
		s.violate("the instance of %s was deleted with pod %s on its Node, %s before the deadline", w.machine.Name, w.pods[0].Name, time.Until(w.deadline).Round(time.Millisecond))
	}
}

func (s *workers) check(ctx context.Context) {
	s.cloud.check(ctx)
	s.mu.Lock()
	all := maps.Clone(s.byUID)
	s.mu.Unlock()
	for _, w := range all {
		for _, pod := range s.podsOf(w) {
			s.stopIfAsked(ctx, w, pod)
		}
	}
}

// stopIfAsked does the kubelet's part in a pod's deletion.
func (s *workers) stopIfAsked(ctx context.Context, w *worker, pod *corev1.Pod) {
	var live corev1.Pod
	var node corev1.Node
	if err := s.api.Get(ctx, key(pod.Name), &live); !isGone(err, pod.Name) && live.DeletionTimestamp == nil {
		return
	}
	switch err := s.api.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); {
	case client.IgnoreNotFound(err) != nil:
		return
	case err != nil: // The deadline has passed, or onDelete has already reported a violation.
	case slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&nodedrain.Taint) }):
		s.count(sawNodeTainted)
	default:
		s.violate("pod %s was evicted while its Node still takes new pods", pod.Name)
	}
	s.mu.Lock()
	w.pods = slices.DeleteFunc(w.pods, func(p *corev1.Pod) bool { return p == pod })
	s.mu.Unlock()
	if err := s.removePod(ctx, pod); err != nil {
		s.abort(err)
	}
}

func (s *workers) settled(ctx context.Context) error { return s.cloud.has(ctx, 0) }
