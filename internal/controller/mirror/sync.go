package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

const (
	slotRetry = 50 * time.Millisecond
	// accessRetry is how often an object that needs a kind or a permission is tried again.
	accessRetry = 10 * time.Second
)

type syncReconciler struct {
	*Mirrors
	board *events.Board
}

func (s *syncReconciler) Reconcile(ctx context.Context, t task) (reconcile.Result, error) {
	r := s.runs.Get(t.mirror)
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
		return requeue.Result(ctx, nil, requeue.Until(now, quietAt, lateAt))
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
	now, source := s.clock.Now(), r.sources[o.source]
	c := &capture{run: r, object: o}
	defer c.close()
	if known {
		c.readHead(ctx)
	}
	if err := c.readSource(ctx, f.kind); apierrors.IsNotFound(err) {
		s.board.Forget(o.NamespacedName)
		return reconcile.Result{}, nil
	} else if err != nil {
		r.ledger.finish(o, e, now, outcome{failure: problem(err), versions: e.versions})
		return reconcile.Result{}, err
	}
	if !source.Matches(source.GroupKind(), c.meta) {
		if err := r.guard(ctx, f.kind, c.meta, false); err != nil || !known {
			return requeue.Result(ctx, err)
		}
		// It may match again before a broken watch has seen it leave.
		return reconcile.Result{RequeueAfter: requeue.ProblemRetry}, nil
	}
	if !known {
		return reconcile.Result{}, nil // The watch is about to bring it.
	}
	e.digest = c.digest

	result, copyErr := c.copy(ctx, e)
	giveUpAt, guardErr := s.finalize(ctx, r, f.kind, c.meta, copyErr == nil)
	return s.settle(ctx, c, e, now, giveUpAt, result, cmp.Or(guardErr, copyErr))
}

// settle records how a copy that began at now went, and says when to try again.
func (s *syncReconciler) settle(ctx context.Context, c *capture, e entry, now, giveUpAt time.Time, result outcome, err error) (reconcile.Result, error) {
	r, o := c.run, c.object
	switch {
	case errors.Is(err, errUnreachable):
		return requeue.Result(ctx, nil, requeue.Until(now, giveUpAt))
	case errors.Is(err, errNoTurn):
		return reconcile.Result{RequeueAfter: wait.Jitter(time.Second, 3)}, nil
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		r.ledger.doubt(o)
		return reconcile.Result{RequeueAfter: slotRetry}, nil
	case err != nil:
		result = outcome{failure: problem(err), versions: e.versions}
	}
	r.ledger.finish(o, e, now, result)
	s.board.Standing(ctx, c.meta, r.warnings(result)...)
	if requeue.AsProblem(err) != nil {
		return requeue.Result(ctx, nil, requeue.Until(now, giveUpAt, retryAt(result.failure, now))) //nolint:nilerr // The mirror's status reports it.
	}
	if result.leftOver {
		r.tendSoon()
	}
	if err != nil && !kinds.Refused(err) {
		r.Watcher.PollNow(r.mirror.Name) // So that an outage stops the other tasks early.
	}
	return reconcile.Result{}, err
}

func (r *run) warnings(result outcome) []events.Notice {
	if result.failure == nil {
		return nil
	}
	return []events.Notice{{Warning: true, Reason: "StateNotMirrored", Related: r.mirror,
		Message: fmt.Sprintf("StateMirror %s keeps the previous copy: %s", r.mirror.Name, result.failure.Message)}}
}

// retryAt is zero for a problem that only a change to a watched object can mend.
func retryAt(p *requeue.Problem, now time.Time) time.Time {
	if p.Reason == kinds.ReasonForbidden || p.Reason == kinds.ReasonUnknownKind {
		return now.Add(accessRetry)
	}
	return time.Time{}
}

func problem(err error) *requeue.Problem {
	if p := requeue.AsProblem(err); p != nil {
		return p
	}
	return requeue.Waiting("CopyFailed", err.Error())
}
