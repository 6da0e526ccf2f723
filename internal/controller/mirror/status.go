package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

const (
	reasonStarting = "Starting"
	// copyAllowance is how long a copy may take, past its delay, before it counts as backlog. Routine
	// changes so cost no status write.
	copyAllowance = 5 * time.Second
)

// report writes the mirror's status, and says whether it will stay so unless something happens.
func (m *mirrorReconciler) report(ctx context.Context, mirror *v1alpha1.StateMirror, r *run, sourcesErr, destinationErr error) (settled bool, err error) {
	overdue := m.clock.Now()
	if destinationErr == nil || errors.Is(destinationErr, errNotPolled) {
		overdue = overdue.Add(-m.settings.Get().Mirrors.MaxDelay - copyAllowance)
	}
	t := r.ledger.tally(overdue)
	reachable, synced := reachability(destinationErr), r.progress(t)
	ready := status.State{True: true, Reason: "Mirroring", Message: "Every change is being copied"}
	switch {
	case errors.Is(sourcesErr, kinds.ErrNotSynced) && reachable.True:
		ready = status.State{Reason: reasonStarting, Message: "The sources are being listed"}
	case sourcesErr != nil && !errors.Is(sourcesErr, kinds.ErrNotSynced):
		ready = stateOf(sourcesErr, "SourceUnavailable")
	case !reachable.True:
		ready = reachable
	case !synced.True:
		ready = synced
	}
	if sourcesErr != nil && synced.True {
		synced = ready // What is not being watched is not known to be synced.
	}

	before := mirror.DeepCopy()
	s := &mirror.Status
	s.Cluster = r.cluster
	s.Objects, s.Synced, s.Skipped = int32(t.objects), int32(t.synced), int32(t.skipped)
	s.Backlog, s.Failed = int32(t.backlog), int32(t.failed)
	// A new run knows nothing of its predecessor's backlog, whose age must not start again.
	inherited := s.BacklogSince != nil && s.BacklogSince.Time.Before(r.startedAt) &&
		(errors.Is(sourcesErr, kinds.ErrNotSynced) || t.neverCopied > 0)
	switch {
	case inherited:
	case t.backlog > 0:
		s.BacklogSince = new(metav1.NewTime(t.backlogSince.Truncate(time.Second)))
	default:
		s.BacklogSince = nil
	}
	status.SetCondition(mirror, &s.Conditions, v1alpha1.ConditionDestinationReachable, reachable)
	status.SetCondition(mirror, &s.Conditions, v1alpha1.ConditionSynced, synced)
	return t.waiting == 0, m.write(ctx, before, mirror, ready)
}

func (m *mirrorReconciler) reportStopped(ctx context.Context, mirror *v1alpha1.StateMirror, problem *requeue.Problem) error {
	before, state := mirror.DeepCopy(), stateOf(problem, "")
	status.SetCondition(mirror, &mirror.Status.Conditions, v1alpha1.ConditionSynced, state)
	return m.write(ctx, before, mirror, state)
}

func (m *mirrorReconciler) write(ctx context.Context, before, mirror *v1alpha1.StateMirror, ready status.State) error {
	mirror.Status.ObservedGeneration = mirror.Generation
	status.SetCondition(mirror, &mirror.Status.Conditions, v1alpha1.ConditionReady, ready)
	if err := status.Write(ctx, m.client, before, mirror); err != nil {
		return err
	}
	var notices []events.Notice
	if !ready.True && ready.Reason != reasonStarting {
		notices = append(notices, events.Notice{Warning: true, Reason: ready.Reason, Message: ready.Message})
	}
	m.board.Standing(ctx, mirror, notices...)
	return nil
}

func reachability(err error) status.State {
	switch {
	case err == nil:
		return status.State{True: true, Reason: "Reachable", Message: "The destination answers"}
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return status.State{Reason: "DestinationForbidden", Message: "Check the kubeconfig, and bind the Role in config/destination: " + err.Error()}
	}
	return stateOf(err, "DestinationUnreachable")
}

func (r *run) progress(t tally) status.State {
	switch {
	case t.failure != nil:
		return status.State{Reason: t.failure.Reason, Message: fmt.Sprintf(
			"%s %s is not copied, and any previous copy stands: %s", r.sources[t.firstFailed.source].Kind, t.firstFailed.NamespacedName, t.failure.Message)}
	case t.backlog > 0:
		return status.State{Reason: "Behind", Message: "Changes are waiting to be copied"}
	case t.unchecked > 0 && !r.caughtUp:
		return status.State{Reason: reasonStarting, Message: "The objects are being copied or checked"}
	}
	r.caughtUp = r.caughtUp || t.objects > 0
	return status.State{True: true, Reason: "UpToDate", Message: "No change is overdue"}
}

func stateOf(err error, otherwise string) status.State {
	if problem := requeue.AsProblem(err); problem != nil {
		return status.State{Reason: problem.Reason, Message: problem.Message}
	}
	return status.State{Reason: otherwise, Message: err.Error()}
}
