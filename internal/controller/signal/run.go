package signal

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/signal/source"
)

const (
	// maxBatch is how many objects a pass writes before it looks at the latest answer again.
	maxBatch = 128
	// repeatAfter is the least time between two equal writes to one object. It covers the lag of the index, spaces
	// out retries, and slows a fight with someone who keeps reverting the effect.
	repeatAfter = requeue.ProblemRetry
)

var errOutdated = errors.New("the Signal has changed")

// run is one version of a Signal at work, and is the poller's target.
type run struct {
	signal *v1alpha1.Signal
	id     types.UID
	view   *view
	writer signal.Writer
	live   client.Reader
	// source is nil if it is invalid, and then sourceErr says why.
	source    *source.Source
	sourceErr error
	stopped   atomic.Bool

	// The rest belongs to the reconciler.
	pollRequest string
	attempts    map[types.NamespacedName]attempt
}

// attempt is the latest write to an object. It is kept for repeatAfter, and while the index shows the object as wrong.
type attempt struct {
	at  time.Time
	to  signal.Effect
	err error
}

func startRun(s *v1alpha1.Signal, view *view, writer signal.Writer, live client.Reader, network *source.Network) *run {
	r := &run{signal: s.DeepCopy(), id: uuid.NewUUID(), view: view, writer: writer, live: live, pollRequest: s.Annotations[signal.AnnotationPoll]}
	r.source, r.sourceErr = source.New(s.Spec, network)
	return r
}

// GetUID keeps the poller from giving a run the answer of an earlier one.
func (r *run) GetUID() types.UID { return r.id }

// Stop leaves the effects as they are.
func (r *run) Stop() {
	r.stopped.Store(true)
	r.view.close()
	if r.source != nil {
		r.source.Close()
	}
}

// outcome is a Decision after its writes.
type outcome struct {
	signal.Decision
	// failed counts the objects that could not be written, and failure is the error that sorts first.
	failed  int
	failure error
	// more is set if there was no room for some writes, and retryAt is when the next will be repeated.
	more    bool
	retryAt time.Time
}

// enforce writes the objects that the selection, which is nil if unknown, calls for.
func (r *run) enforce(ctx context.Context, selection *signal.Selection, now time.Time) (outcome, error) {
	o := outcome{Decision: r.view.decide(selection)}
	attempts := map[types.NamespacedName]attempt{}
	for key, last := range r.attempts {
		if last.err == nil && now.Sub(last.at) < repeatAfter {
			attempts[key] = last
		}
	}
	var fresh, repeats []types.NamespacedName
	wanted := map[types.NamespacedName]signal.Effect{}
	for _, c := range o.Changes {
		wanted[c.Key] = c.To
		last, tried := r.attempts[c.Key]
		if !tried || !maps.Equal(last.to, c.To) {
			fresh = append(fresh, c.Key)
		} else if attempts[c.Key] = last; now.Sub(last.at) >= repeatAfter {
			repeats = append(repeats, c.Key)
		}
	}
	// Repeats come last, so that objects which always fail cannot starve the others.
	batch := append(fresh, repeats...) //nolint:gocritic // fresh is not used again.
	o.more, batch = len(batch) > maxBatch, batch[:min(len(batch), maxBatch)]
	if len(batch) > 0 {
		if err := r.confirm(ctx); err != nil {
			return o, err
		}
	}
	for i, err := range r.writer.WriteAll(ctx, batch, o.Want, now) {
		attempts[batch[i]] = attempt{now, wanted[batch[i]], err}
	}
	r.attempts = attempts
	for _, c := range o.Changes {
		if last, tried := attempts[c.Key]; tried && maps.Equal(last.to, c.To) {
			o.add(c, last)
		}
	}
	return o, nil
}

// confirm fails if the Signal has been edited or deleted. A leader that wakes from a long pause would otherwise put
// back what its successor has undone, and nobody would be left to undo it again.
func (r *run) confirm(ctx context.Context) error {
	var now v1alpha1.Signal
	err := r.live.Get(ctx, client.ObjectKeyFromObject(r.signal), &now)
	if apierrors.IsNotFound(err) || (err == nil && (now.DeletionTimestamp != nil || !status.Describes(r.signal, &now))) {
		return errOutdated
	}
	return err
}

func (o *outcome) add(c signal.Change, last attempt) {
	if at := last.at.Add(repeatAfter); o.retryAt.IsZero() || at.Before(o.retryAt) {
		o.retryAt = at
	}
	if last.err == nil {
		o.Affected += min(len(c.To), 1) - min(len(c.From), 1)
		return
	}
	o.failed++
	o.failure = firstError(o.failure, last.err)
}

// firstError chooses the same one in any order, so that the condition which quotes it is not rewritten.
func firstError(a, b error) error {
	if a == nil || (b != nil && b.Error() < a.Error()) {
		return b
	}
	return a
}

// suspect reports whether the kind or our access to it may have gone.
func (r *run) suspect() bool {
	if err := r.view.err(); err != nil {
		return !errors.Is(err, kinds.ErrNotSynced)
	}
	for _, last := range r.attempts {
		if apierrors.IsForbidden(last.err) {
			return true
		}
	}
	return false
}
