package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/retry"
	"github.com/holdfast-operator/holdfast/internal/snapshot"
)

const (
	slotRetry = 50 * time.Millisecond
	// accessRetry is how often an object that needs a kind or a permission is tried again.
	accessRetry = 10 * time.Second
)

var errUnreachable = errors.New("the destination cannot be reached")

type syncReconciler struct {
	*Mirrors
	board *notice.Board
}

func (s *syncReconciler) Reconcile(ctx context.Context, t task) (reconcile.Result, error) {
	r := s.run(t.mirror)
	if r == nil {
		return reconcile.Result{}, nil
	}
	e, known := r.ledger.get(t.object)
	if known && !e.pending() {
		return reconcile.Result{}, nil
	}
	// Quiet for the debounce, or at the latest after the maximum delay.
	delays, now := s.settings.Get().Mirrors, s.clock.Now()
	if quietAt, lateAt := e.changedAt.Add(delays.Debounce), e.pendingSince.Add(delays.MaxDelay); known && e.copied > 0 && now.Before(quietAt) && now.Before(lateAt) {
		return retry.At(now, quietAt, lateAt), nil
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	default:
		return reconcile.Result{RequeueAfter: wait.Jitter(slotRetry, 3)}, nil
	}
	r.working.RLock()
	defer r.working.RUnlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	if r.ctx.Err() != nil {
		return reconcile.Result{}, nil
	}

	if t.Name == "" {
		return s.tend(ctx, r)
	}
	return s.sync(ctx, r, t.object, e, known)
}

// sync copies one object and looks after its finalizer. known is false for one that has left the mirror.
func (s *syncReconciler) sync(ctx context.Context, r *run, o object, e entry, known bool) (reconcile.Result, error) {
	f, started := r.source(o.source)
	if !started || (r.finalCopy == 0 && r.destination() == nil) {
		return reconcile.Result{}, nil // It is enqueued again when the destination is back.
	}
	now := s.clock.Now()
	obj, err := r.kinds.Objects.Resource(f.kind.Resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		s.board.Forget(o.NamespacedName)
		return reconcile.Result{}, nil
	}
	if err != nil {
		r.ledger.finish(o, e, now, outcome{failure: problem(err), versions: e.versions})
		return reconcile.Result{}, err
	}
	if source := r.sources[o.source]; !source.Matches(source.GroupKind(), obj) {
		if err := r.guard(ctx, f.kind, obj, false); err != nil || !known {
			return retry.OnError(err)
		}
		// It may match again before a broken watch has seen it leave.
		return reconcile.Result{RequeueAfter: problemRetry}, nil
	}
	if !known {
		return reconcile.Result{}, nil // The watch is about to bring it.
	}
	e.digest = sourceSink{r, o.source}.digest(obj)

	result, copyErr := r.copy(ctx, o, e, obj)
	giveUpAt, guardErr := s.finalize(ctx, r, f.kind, obj, copyErr == nil)
	if errors.Is(copyErr, errUnreachable) && guardErr == nil {
		return retry.At(now, giveUpAt), nil
	}
	err = cmp.Or(guardErr, copyErr)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		r.ledger.doubt(o)
		return reconcile.Result{RequeueAfter: slotRetry}, nil
	}
	var warnings []notice.Notice
	if err != nil {
		result = outcome{failure: problem(err), versions: e.versions}
		warnings = append(warnings, notice.Notice{Warning: true, Reason: "StateNotMirrored", Related: r.mirror,
			Message: fmt.Sprintf("StateMirror %s keeps the previous copy: %s", r.mirror.Name, result.failure.Message)})
	}
	r.ledger.finish(o, e, now, result)
	if result.leftOver {
		r.tendSoon()
	}
	s.board.Standing(ctx, obj, warnings...)
	if kinds.AsProblem(err) != nil {
		return retry.At(now, giveUpAt, retryAt(result.failure, now)), nil //nolint:nilerr // The mirror's status reports it.
	}
	if err != nil && !kinds.Refused(err) {
		r.suspectDestination()
	}
	return reconcile.Result{}, err
}

// retryAt is zero for a problem that only a change to a watched object can mend.
func retryAt(p *kinds.Problem, now time.Time) time.Time {
	if p.Reason == kinds.ReasonForbidden || p.Reason == kinds.ReasonUnknownKind {
		return now.Add(accessRetry)
	}
	return time.Time{}
}

func problem(err error) *kinds.Problem {
	if p := kinds.AsProblem(err); p != nil {
		return p
	}
	return &kinds.Problem{Reason: "CopyFailed", Message: err.Error()}
}

// suspectDestination has the destination polled now, so that an outage stops the other tasks early.
func (r *run) suspectDestination() { r.Watcher.PollNow(r.mirror.Name) }

// copy stores obj's state, unless it must be skipped or is stored already.
func (r *run) copy(ctx context.Context, o object, e entry, obj *unstructured.Unstructured) (outcome, error) {
	skip := func(why string) (outcome, error) { return outcome{skipped: why}, nil }
	switch {
	case snapshot.InOperation(obj):
		return skip("it is migrating or restoring")
	case obj.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(obj, sourceFinalizer(r.mirror.Name)):
		return skip("it is being deleted")
	}
	c := &capture{run: r, store: r.destination()}
	defer c.close()
	if c.store == nil {
		return outcome{}, errUnreachable
	}
	draft, err := c.draft(ctx, o, obj)
	switch {
	case err != nil:
		return outcome{}, err
	case draft == nil:
		return skip("it is empty")
	case snapshot.Checksum(draft.Encoded) == e.checksum:
		return outcome{checksum: e.checksum, versions: e.versions}, nil
	}

	r.pruning.RLock()
	defer r.pruning.RUnlock()
	head, err := c.store.Head(ctx, snapshot.Name(r.mirror.Name, draft.Source))
	if err != nil {
		return outcome{}, err
	}
	if draft.OnlyReferences && head != nil && !head.Spec.OnlyReferences {
		return skip("its fields are empty")
	}
	saved, err := c.store.Save(ctx, head, *draft, r.clock.Now())
	if errors.Is(err, snapshot.ErrNewerFormat) {
		err = &kinds.Problem{Reason: "NewerFormat", Message: err.Error()}
	}
	if saved.Wrote && err == nil {
		writes.WithLabelValues(r.mirror.Name).Inc()
	}
	replaced := head != nil && head.Spec.Source.UID != draft.Source.UID
	return outcome{checksum: snapshot.Checksum(draft.Encoded), versions: saved.Versions, leftOver: saved.Dropped || replaced}, err
}
