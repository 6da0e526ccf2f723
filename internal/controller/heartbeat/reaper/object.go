package reaper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Waits that no event ends.
const (
	slotRetry = time.Second
	holdRetry = 5 * time.Second
)

// objectReconciler gets only objects that are, or were, stale, marked or unreadable.
type objectReconciler struct {
	Options
	cached, live client.Reader
	runs         *registry
	board        *events.Board
}

// subject is an object, just read live, with the policies that match it.
type subject struct {
	ref Ref
	obj *unstructured.Unstructured
	// reader is the run through which it was read. It need not match.
	reader   *run
	opinions []opinion
	// runs has the run behind each opinion, or nil.
	runs []*run
}

func (r *objectReconciler) Reconcile(ctx context.Context, ref Ref) (reconcile.Result, error) {
	runs := r.runs.ofKind(ref.Kind.Value())
	if queueing(ref, runs) {
		return reconcile.Result{RequeueAfter: wait.Jitter(slotRetry, 1)}, nil
	}
	s, err := r.observe(ctx, ref, runs)
	if err != nil || s == nil {
		r.board.Forget(ref.NamespacedName)
		return reconcile.Result{}, err
	}

	_, marked := heartbeat.ReadMark(s.obj)
	next, blocker := decide(s.opinions, marked)
	var result reconcile.Result
	switch next {
	case mark:
		err = r.mark(ctx, s)
	case unmark:
		err = r.unmark(ctx, s)
	case remove:
		result, blocker, err = r.remove(ctx, s)
	}
	r.board.Standing(ctx, s.obj, complaints(s, blocker, err)...)
	switch {
	case errors.Is(err, errStopped):
		return reconcile.Result{RequeueAfter: slotRetry}, nil
	case err != nil:
		return requeue.Result(ctx, err)
	}
	return result, nil
}

// queueing reports whether the object only waits for a slot. Thousands may, so this makes no request.
func queueing(ref Ref, runs []*run) bool {
	full := false
	for _, run := range runs {
		v := run.fleet.Verdict(ref)
		if v.Health != watchers.Stale && v.Health != watchers.Unjudged {
			return false // Its mark has to go, slot or no slot.
		}
		full = full || (v.Due && !run.hasRoom(ref.NamespacedName))
	}
	return full
}

// observe returns nil for an object that is gone or going. Its mark stays, to be counted as in flight.
func (r *objectReconciler) observe(ctx context.Context, ref Ref, runs []*run) (*subject, error) {
	// A policy that watches the object's namespace is one that may read it.
	i := slices.IndexFunc(runs, func(run *run) bool {
		namespaces := run.policy.Spec.Target.Namespaces
		return len(namespaces) == 0 || slices.Contains(namespaces, ref.Namespace)
	})
	if i < 0 {
		return nil, nil
	}
	obj, err := runs[i].get(ctx, runs[i].kind, ref.NamespacedName)
	if err != nil || obj == nil || obj.GetDeletionTimestamp() != nil {
		return nil, err
	}
	s := &subject{ref: ref, obj: obj, reader: runs[i]}
	return s, r.consult(ctx, s, r.cached)
}

// consult asks every policy that matches the object, running or not.
func (r *objectReconciler) consult(ctx context.Context, s *subject, reader client.Reader) error {
	policies, err := listPolicies(ctx, reader)
	if err != nil {
		return fmt.Errorf("list the policies: %w", err)
	}
	slices.SortFunc(policies, func(a, b v1alpha1.HeartbeatPolicy) int { return strings.Compare(a.Name, b.Name) })
	s.opinions, s.runs = nil, nil
	for i := range policies {
		policy := &policies[i]
		if policy.DeletionTimestamp != nil || !policy.Spec.Target.Matches(s.ref.Kind.Value(), s.obj) {
			continue
		}
		o := opinion{policy: policy.Name, action: policy.Spec.Action}
		run := r.runs.Get(policy.Name)
		if run != nil && status.Describes(run.policy, policy) {
			if v := run.fleet.Verdict(s.ref); v.UID == s.obj.GetUID() {
				o.verdict = v
			}
		}
		s.opinions, s.runs = append(s.opinions, o), append(s.runs, run)
	}
	return nil
}

func (r *objectReconciler) mark(ctx context.Context, s *subject) error {
	run, verdict := s.runs[0], s.opinions[0].verdict
	if verdict.Marked {
		return nil // Someone has just removed the mark, and the watch will bring us back.
	}
	m := &heartbeat.Mark{Policy: run.policy.Name, Reason: verdict.Explain(run.source.Names[verdict.Signal]), Since: r.Clock.Now().UTC().Truncate(time.Second)}
	if err := patchMark(ctx, run, s.obj, m); err != nil {
		return fmt.Errorf("mark it: %w", err)
	}
	next := "It is only reported"
	if !slices.ContainsFunc(s.opinions, func(o opinion) bool { return o.action != v1alpha1.ActionDelete }) {
		next = fmt.Sprintf("Unless it recovers, it will be deleted in %s at the earliest", run.timing.Grace)
	}
	r.board.Post(ctx, s.obj, events.Notice{Warning: true, Reason: "MarkedForDeletion", Message: fmt.Sprintf("Stale under HeartbeatPolicy %s: %s. %s", m.Policy, m.Reason, next)})
	return nil
}

func (r *objectReconciler) unmark(ctx context.Context, s *subject) error {
	if err := patchMark(ctx, s.reader, s.obj, nil); err != nil {
		return fmt.Errorf("unmark it: %w", err)
	}
	n := events.Notice{Reason: "Unmarked", Message: "No longer stale under every policy that matches it"}
	if len(s.opinions) > 0 && !slices.ContainsFunc(s.opinions, func(o opinion) bool { return o.verdict.Health != watchers.Healthy }) {
		n = events.Notice{Reason: "Recovered", Message: "Its heartbeat is back, so it is no longer marked for deletion"}
	}
	r.board.Post(ctx, s.obj, n)
	return nil
}

func patchMark(ctx context.Context, run *run, obj *unstructured.Unstructured, m *heartbeat.Mark) error {
	patch, err := heartbeat.MarkPatch(obj, m)
	if err != nil {
		return err
	}
	return run.write(obj.GetNamespace(), func(objects dynamic.ResourceInterface) error {
		_, err := objects.Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "holdfast"})
		return err
	})
}

// complaints is what stands in the way of the object's policies.
func complaints(s *subject, blocker string, err error) []events.Notice {
	var notices []events.Notice
	for _, o := range s.opinions {
		if o.verdict.Err != nil {
			notices = append(notices, events.Notice{Warning: true, Reason: "HeartbeatUnreadable",
				Message: fmt.Sprintf("HeartbeatPolicy %s leaves it alone: %v", o.policy, o.verdict.Err)})
		}
	}
	if blocker != "" {
		notices = append(notices, events.Notice{Reason: "DeletionBlocked", Message: "Not deleted: " + blocker})
	}
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !errors.Is(err, errStopped) {
		notices = append(notices, events.Notice{Warning: true, Reason: "ReapFailed", Message: "Could not " + err.Error()})
	}
	return notices
}
