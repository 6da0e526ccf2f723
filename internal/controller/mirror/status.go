package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/resource"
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
	ready := resource.State{True: true, Reason: "Mirroring", Message: "Every change is being copied"}
	switch {
	case errors.Is(sourcesErr, kinds.ErrNotSynced) && reachable.True:
		ready = resource.State{Reason: reasonStarting, Message: "The sources are being listed"}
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
	status := &mirror.Status
	status.Cluster = r.cluster
	status.Objects, status.Synced, status.Skipped = int32(t.objects), int32(t.synced), int32(t.skipped)
	status.Backlog, status.Failed = int32(t.backlog), int32(t.failed)
	// A new run knows nothing of its predecessor's backlog, whose age must not start again.
	inherited := status.BacklogSince != nil && status.BacklogSince.Time.Before(r.startedAt) &&
		(errors.Is(sourcesErr, kinds.ErrNotSynced) || t.neverCopied > 0)
	switch {
	case inherited:
	case t.backlog > 0:
		status.BacklogSince = new(metav1.NewTime(t.backlogSince.Truncate(time.Second)))
	default:
		status.BacklogSince = nil
	}
	resource.SetCondition(mirror, &status.Conditions, v1alpha1.ConditionDestinationReachable, reachable)
	resource.SetCondition(mirror, &status.Conditions, v1alpha1.ConditionSynced, synced)
	return t.waiting == 0, m.write(ctx, before, mirror, ready)
}

func (m *mirrorReconciler) reportStopped(ctx context.Context, mirror *v1alpha1.StateMirror, problem *kinds.Problem) error {
	before, state := mirror.DeepCopy(), stateOf(problem, "")
	resource.SetCondition(mirror, &mirror.Status.Conditions, v1alpha1.ConditionSynced, state)
	return m.write(ctx, before, mirror, state)
}

func (m *mirrorReconciler) write(ctx context.Context, before, mirror *v1alpha1.StateMirror, ready resource.State) error {
	mirror.Status.ObservedGeneration = mirror.Generation
	resource.SetCondition(mirror, &mirror.Status.Conditions, v1alpha1.ConditionReady, ready)
	if err := resource.WriteStatus(ctx, m.client, before, mirror); err != nil {
		return err
	}
	var notices []notice.Notice
	if !ready.True && ready.Reason != reasonStarting {
		notices = append(notices, notice.Notice{Warning: true, Reason: ready.Reason, Message: ready.Message})
	}
	m.board.Standing(ctx, mirror, notices...)
	return nil
}

func reachability(err error) resource.State {
	switch {
	case err == nil:
		return resource.State{True: true, Reason: "Reachable", Message: "The destination answers"}
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return resource.State{Reason: "DestinationForbidden", Message: "Check the kubeconfig, and bind the Role in config/destination: " + err.Error()}
	}
	return stateOf(err, "DestinationUnreachable")
}

func (r *run) progress(t tally) resource.State {
	switch {
	case t.failure != nil:
		return resource.State{Reason: t.failure.Reason, Message: fmt.Sprintf(
			"%s %s is not copied, and any previous copy stands: %s", r.sources[t.firstFailed.source].Kind, t.firstFailed.NamespacedName, t.failure.Message)}
	case t.backlog > 0:
		return resource.State{Reason: "Behind", Message: "Changes are waiting to be copied"}
	case t.unchecked > 0 && !r.caughtUp:
		return resource.State{Reason: reasonStarting, Message: "The objects are being copied or checked"}
	}
	r.caughtUp = r.caughtUp || t.objects > 0
	return resource.State{True: true, Reason: "UpToDate", Message: "No change is overdue"}
}

func stateOf(err error, otherwise string) resource.State {
	if problem := kinds.AsProblem(err); problem != nil {
		return resource.State{Reason: problem.Reason, Message: problem.Message}
	}
	return resource.State{Reason: otherwise, Message: err.Error()}
}
