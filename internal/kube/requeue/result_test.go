package requeue

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var (
	pods         = schema.GroupResource{Resource: "pods"}
	errNotFound  = apierrors.NewNotFound(pods, "a")
	errConflict  = apierrors.NewConflict(pods, "a", errors.New("changed"))
	errForbidden = apierrors.NewForbidden(pods, "a", errors.New("denied"))
)

func TestResult(t *testing.T) {
	// controller-runtime forgets an object's failures at any RequeueAfter, so only this result backs off.
	backOff := reconcile.Result{Requeue: true}
	after := func(d time.Duration) reconcile.Result { return reconcile.Result{RequeueAfter: d} }
	waiting := Waiting("UnknownKind", "no such kind")
	for name, c := range map[string]struct {
		err    error
		waits  []time.Duration
		want   reconcile.Result
		failed bool
	}{
		"done":                           {},
		"the shortest wait to come":      {waits: []time.Duration{time.Hour, 0, -time.Second, time.Minute}, want: after(time.Minute)},
		"stalled":                        {err: Invalid("bad")},
		"stalled, with a wait":           {err: Disabled("mirrors"), waits: []time.Duration{time.Hour}, want: after(time.Hour)},
		"waiting":                        {err: fmt.Errorf("find: %w", waiting), waits: []time.Duration{time.Hour}, want: after(ProblemRetry)},
		"waiting, with a shorter wait":   {err: waiting, waits: []time.Duration{time.Second}, want: after(time.Second)},
		"stalled and waiting":            {err: errors.Join(Invalid("bad"), waiting), want: after(ProblemRetry)},
		"a conflict":                     {err: fmt.Errorf("patch: %w", errConflict), want: backOff},
		"a NotFound, which may last":     {err: errNotFound, waits: []time.Duration{time.Millisecond}, want: backOff},
		"stalled, and a conflict":        {err: errors.Join(Invalid("bad"), errConflict), want: backOff},
		"transient":                      {err: errors.New("timeout"), waits: []time.Duration{time.Hour}, failed: true},
		"a Forbidden behind a NotFound":  {err: errors.Join(errNotFound, errForbidden), failed: true},
		"a Forbidden in a wrapped join":  {err: fmt.Errorf("sweep: %w", errors.Join(errConflict, errors.Join(errNotFound, errForbidden))), failed: true},
		"a Forbidden behind a Problem":   {err: fmt.Errorf("%w, and %w", waiting, errForbidden), failed: true},
		"a wrapper with nothing wrapped": {err: emptyWrapper{}, failed: true},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Result(t.Context(), c.err, c.waits...)
			assert.Equal(t, c.want, got)
			if c.failed {
				assert.Equal(t, c.err, err)
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

type emptyWrapper struct{}

func (emptyWrapper) Error() string { return "failed" }
func (emptyWrapper) Unwrap() error { return nil }

func TestUntilIgnoresTimesThatAreUnsetOrPast(t *testing.T) {
	now := time.Now()
	assert.Equal(t, time.Second, Until(now, time.Time{}, now.Add(-time.Hour), now, now.Add(time.Minute), now.Add(time.Second)))
	assert.Zero(t, Until(now, time.Time{}, now))
}
