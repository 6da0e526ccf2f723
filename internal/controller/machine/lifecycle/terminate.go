package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

const (
	// agentRetry and shutdownRetry are how often the provider is asked during those waits.
	agentRetry    = 10 * time.Second
	shutdownRetry = time.Second
)

// stages are the conditions of a termination, in order.
var stages = []string{agentapi.ConditionReleased, agentapi.ConditionNodesDrained, agentapi.ConditionInstanceDeleted, agentapi.ConditionNodesDeleted}

// termination is a pass over a Machine that is being deleted. Every pass starts from the first stage
// and from what it observes, so that it can follow a crash at any point, and so that a late login or
// pod is noticed until the moment when the instance is deleted.
type termination struct {
	*pass
	deadline time.Time
	seen     sighting
	nodes    []corev1.Node
}

// terminate reports whether the last stage is over.
func (p *pass) terminate(ctx context.Context) (finished bool, err error) {
	grace := agentapi.GracePeriod(string(p.m.Spec.TerminationGracePeriod))
	t := &termination{pass: p, deadline: apitime.Deadline(p.m.DeletionTimestamp.Time, grace)}
	p.m.Status.TerminationDeadline = v1alpha1.NewTimestamp(t.deadline)
	p.wakeAt = append(p.wakeAt, t.deadline)
	if err := t.observe(ctx); err != nil {
		return false, err
	}

	for i, stage := range []func(context.Context) (status.State, error){t.awaitRelease, t.drainNodes, t.deleteInstance, t.deleteNodes} {
		state, err := stage(ctx)
		if err != nil {
			if !apierrors.IsConflict(err) {
				p.set(stages[i], status.State{Reason: "RequestFailed", Message: err.Error()})
			}
			return false, err
		}
		// A stage keeps the reason with which it first ended.
		if (!state.True || !p.m.Is(stages[i])) && p.set(stages[i], state) && (!state.True || state.Reason == reasonDeadline) {
			p.news = append(p.news, events.Notice{Warning: state.True, Reason: state.Reason, Message: state.Message})
		}
		if !state.True {
			return false, nil
		}
	}
	p.news = append(p.news, events.Notice{Reason: "Terminated", Message: "Nothing of the Machine is left"})
	return true, nil
}

func (t *termination) observe(ctx context.Context) (err error) {
	if t.m.Spec.ProviderRef != nil {
		if t.seen, err = t.look(ctx); err != nil {
			return err
		}
	}
	if instance := t.seen.instance; instance != nil {
		t.record(*instance)
		if err := t.claimNodes(ctx, instance.ProviderID); err != nil {
			return err
		}
	}
	t.nodes, err = t.claimedNodes(ctx)
	return err
}

// pastSaving means that there is nobody left to wait for.
func (t *termination) pastSaving() bool {
	return t.seen.gone || (t.seen.instance != nil && t.seen.instance.State == providerapi.StateTerminating)
}

// awaitRelease is stage 1. A pod that needs its grace period to start meanwhile still gets it.
func (t *termination) awaitRelease(ctx context.Context) (status.State, error) {
	state := released(t.m, t.pastSaving(), t.now.Sub(t.memory.beatAt), !t.now.Before(t.deadline))
	if state.True {
		return state, nil
	}
	t.wakeIn(agentRetry)
	// Deleting in the foreground takes the agent's Role first, and it could never acknowledge.
	if !t.memory.accountRenewed && t.now.Sub(t.m.DeletionTimestamp.Time) > agentRetry/2 && !slices.Contains(t.m.Finalizers, metav1.FinalizerDeleteDependents) {
		t.memory.accountRenewed = t.Accounts.Ensure(ctx, t.m) == nil // It fails in a namespace that is being deleted too.
	}
	_, err := t.drain(ctx, false)
	return state, err
}

// drainNodes is stage 2.
func (t *termination) drainNodes(ctx context.Context) (status.State, error) {
	switch {
	case len(t.nodes) == 0:
		return status.State{True: true, Reason: "NoNodes", Message: "The Machine has no Node"}, nil
	case t.pastSaving():
		return status.State{True: true, Reason: reasonInstanceGone, Message: "Nothing runs on the Nodes any more"}, nil
	}
	state, err := t.drain(ctx, true)
	if err != nil {
		state = status.State{Message: err.Error()}
	}
	if !state.True && !t.now.Before(t.deadline) {
		// The deadline also ends a drain that the API server refuses.
		return status.State{True: true, Reason: reasonDeadline, Message: "terminationGracePeriod ended the drain. " + state.Message}, nil
	}
	return state, err
}

// deleteInstance is stage 3. It has no deadline, since giving up would leak the instance.
func (t *termination) deleteInstance(ctx context.Context) (status.State, error) {
	if t.m.Spec.ProviderRef == nil {
		return status.State{True: true, Reason: "Unmanaged", Message: "The Machine has no provider"}, nil
	}
	if t.seen.instance != nil && !t.pastSaving() {
		provider, err := providerpool.Find(ctx, t.client, t.m.ProviderName())
		if err != nil || provider == nil {
			return status.State{}, cmp.Or(err, errors.New("the Provider has just gone"))
		}
		if t.seen, err = t.ask(ctx, provider, (*providerpool.Conn).Delete); err != nil {
			return status.State{}, err
		}
		if t.seen.instance != nil {
			t.record(*t.seen.instance)
		}
	}
	switch {
	case t.seen.failure != nil:
		return *t.seen.failure, nil
	case t.seen.gone:
		return status.State{True: true, Reason: reasonInstanceGone, Message: "The instance is gone"}, nil
	case t.seen.instance == nil:
		return status.State{Reason: "InstanceNotFound", Message: t.seen.doubt}, nil
	}
	t.memory.succeeded()
	// A cloud takes a minute or more, and a test double no time at all.
	waited := time.Duration(0)
	if c := t.m.Condition(agentapi.ConditionInstanceDeleted); c != nil {
		waited = t.now.Sub(c.LastTransitionTime.Time())
	}
	t.wakeIn(min(max(shutdownRetry, waited/4), agentRetry))
	return status.State{Reason: "ShuttingDown", Message: "Instance " + t.seen.instance.ID + " is shutting down"}, nil
}

// deleteNodes is stage 4. The finalizer goes last, so that a crash cannot leave the Node without its claim.
func (t *termination) deleteNodes(ctx context.Context) (status.State, error) {
	for _, cached := range t.nodes {
		node, err := t.liveNode(ctx, cached.Name)
		if err != nil {
			return status.State{}, err
		}
		if node == nil {
			continue
		}
		if err := t.client.Delete(ctx, node, client.Preconditions{UID: &node.UID}); client.IgnoreNotFound(err) != nil {
			return status.State{}, fmt.Errorf("delete Node %s: %w", node.Name, err)
		}
		if err := t.editNode(ctx, node.Name, func(now *corev1.Node) {
			if now.UID == node.UID {
				controllerutil.RemoveFinalizer(now, machine.Finalizer)
			}
		}); err != nil {
			return status.State{}, err
		}
	}
	return status.State{True: true, Reason: "NodesDeleted", Message: "No Node is left"}, nil
}
