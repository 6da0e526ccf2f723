package cli

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
)

// A running operator acts on an annotation in well under effectWait.
const effectWait, effectPoll = 5 * time.Second, 200 * time.Millisecond

// effect is what became of the pods that an edit concerns. Those that have gone are in neither list.
type effect struct {
	done, pending []*corev1.Pod
	operator      liveness.Verdict
	// waited is set if the verdict comes from waiting for the pods.
	waited bool
}

// awaitEffect waits up to effectWait until the operator has acted on each pod. That is the one proof of a running
// operator that needs no right beyond the pods themselves. undone says what it failed to do, as in "ended the hold".
func awaitEffect(ctx context.Context, c *apiclient.Client, pods []*corev1.Pod, dry dryRun, undone string, acted func(*corev1.Pod) bool) (effect, error) {
	e := effect{operator: liveness.Check(ctx, c, pods...)}
	sort := func(pod *corev1.Pod) {
		if acted(pod) {
			e.done = append(e.done, pod)
		} else {
			e.pending = append(e.pending, pod)
		}
	}
	for _, pod := range pods {
		sort(pod)
	}
	if len(e.pending) == 0 || dry != dryRunNone || e.operator.State == liveness.Down {
		return e, nil
	}
	e.waited = true
	end := time.Now().Add(effectWait)
	err := wait.PollUntilContextCancel(ctx, effectPoll, false, func(ctx context.Context) (bool, error) {
		last, waiting := time.Now().After(end), e.pending
		e.pending = nil
		for _, pod := range waiting {
			live := &corev1.Pod{}
			switch err := c.Get(ctx, client.ObjectKeyFromObject(pod), live); {
			case apierrors.IsNotFound(err):
			case err != nil:
				return false, fmt.Errorf("see whether the operator has %s of pod/%s: %w", undone, pod.Name, err)
			case live.UID == pod.UID && live.DeletionTimestamp == nil:
				sort(live)
			}
		}
		return len(e.pending) == 0 || last, nil
	})
	switch {
	case len(e.pending) == 0:
		e.operator.State, e.operator.Cause = liveness.Up, ""
		return e, err
	case e.operator.State == liveness.Up:
		e.operator.State = liveness.Doubtful
	default:
		e.operator.State = liveness.Down
	}
	e.operator.Cause = fmt.Sprintf("it has not %s in %s", undone, effectWait)
	return e, err
}

// noteOutage tells the user if no operator is there to act.
func (e effect) noteOutage(c *apiclient.Client) {
	if e.operator.Suspect() {
		c.Notef("%s, and this takes effect only once it runs", e.operator)
	}
}
