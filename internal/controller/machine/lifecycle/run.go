package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// Reasons of the condition Launched.
const (
	reasonLaunched = "Launched"
	// The next two are final.
	reasonRejected = "Provider" + string(providerapi.CodeInvalid)
	reasonVanished = "InstanceVanished"
	// With these, no provider has been asked.
	reasonNoProvider = "NoSuchProvider"
	reasonNotAllowed = "NamespaceNotAllowed"
)

// firstTokenLife is the least that an instance gets to boot and renew its token.
const firstTokenLife = time.Hour

func hasFailed(m *v1alpha1.Machine) bool {
	return machine.HasReason(m, agentapi.ConditionLaunched, reasonRejected, reasonVanished)
}

func needsLaunch(m *v1alpha1.Machine) bool {
	return m.Spec.ProviderRef != nil && !m.Is(agentapi.ConditionLaunched) && !hasFailed(m)
}

// run looks after a Machine that is not being deleted.
func (p *pass) run(ctx context.Context) error {
	var err error
	switch {
	case p.m.Spec.ProviderRef == nil:
		err = p.ensureAccount(ctx)
	case needsLaunch(p.m):
		err = p.launch(ctx)
	case !hasFailed(p.m):
		err = p.follow(ctx)
	}
	if err != nil {
		return err
	}
	nodes, err := p.claimedNodes(ctx)
	if err != nil {
		return err
	}
	deleted, doubts := nodesEnding(p.m, nodes)
	if p.warnings = append(p.warnings, doubts...); deleted != "" {
		return p.followNodeOut(ctx, deleted)
	}
	return nil
}

func (p *pass) ensureAccount(ctx context.Context) error {
	if p.memory.accountChecked {
		return nil
	}
	if err := p.Accounts.Ensure(ctx, p.m); err != nil {
		p.warnings = append(p.warnings, events.Notice{Warning: true, Reason: "AccountFailed", Message: "The agent has no account: " + err.Error()})
		return err
	}
	p.memory.accountChecked = true
	return nil
}

func (p *pass) launch(ctx context.Context) error {
	provider, err := providerpool.Find(ctx, p.client, p.m.ProviderName())
	if err == nil && refuseLaunch(p.m, provider) == nil {
		// If the Provider is deleted after this live read, the count that precedes its release finds this Machine.
		provider, err = providerpool.Find(ctx, p.live, p.m.ProviderName())
	}
	if err != nil {
		return err
	}
	if refusal := refuseLaunch(p.m, provider); refusal != nil {
		p.set(agentapi.ConditionLaunched, *refusal)
		return nil
	}
	conn, err := p.dial(ctx, provider)
	if handedOver(err) {
		return err
	}
	var instance providerapi.Instance
	if err == nil {
		request, requestErr := p.request(ctx)
		if requestErr != nil {
			p.set(agentapi.ConditionLaunched, status.State{Reason: "AccountFailed", Message: requestErr.Error()})
			return requestErr
		}
		instance, err = conn.Create(ctx, request)
	}
	if err != nil {
		p.set(agentapi.ConditionLaunched, p.failed(err))
		return nil
	}
	p.memory.succeeded()
	p.news = append(p.news, events.Notice{Reason: reasonLaunched, Message: fmt.Sprintf("Provider %s launched instance %s", provider.Name, instance.ID)})
	return p.adopt(ctx, instance)
}

// refuseLaunch returns why m may not be launched now, or nil.
func refuseLaunch(m *v1alpha1.Machine, provider *v1alpha1.Provider) *status.State {
	switch {
	case machine.TooDeep(m.Spec):
		return &status.State{Reason: reasonRejected, Message: fmt.Sprintf("providerConfig is nested more than %d levels deep", machine.MaxConfigDepth)}
	case provider == nil:
		return &status.State{Reason: reasonNoProvider, Message: "There is no Provider " + m.ProviderName()}
	case !provider.Allows(m.Namespace):
		return &status.State{Reason: reasonNotAllowed, Message: fmt.Sprintf("Provider %s does not list %s in allowedNamespaces", provider.Name, m.Namespace)}
	case provider.DeletionTimestamp != nil:
		return &status.State{Reason: "ProviderDeleted", Message: "Provider " + provider.Name + " is being deleted"}
	case !controllerutil.ContainsFinalizer(provider, providerpool.Finalizer):
		return &status.State{Reason: "ProviderStarting", Message: "Provider " + provider.Name + " is not protected from deletion yet"}
	}
	return nil
}

func (p *pass) request(ctx context.Context) (providerapi.CreateRequest, error) {
	request := providerapi.CreateRequest{Machine: providerapi.Machine{UID: string(p.m.UID), Namespace: p.m.Namespace, Name: p.m.Name}}
	if config := p.m.Spec.ProviderConfig; config != nil {
		request.Config = config.Raw
	}
	if err := p.ensureAccount(ctx); err != nil {
		return request, err
	}
	ca, err := p.CA()
	if err != nil {
		return request, fmt.Errorf("read the API server's CA: %w", err)
	}
	timing, _ := heartbeat.ParseTiming(p.m.Spec.Health.Timing) // MarkedForDeletion reports a bad value.
	life := min(max(firstTokenLife, timing.FirstTimeout), 24*time.Hour)
	request.Credential, err = p.Accounts.Credential(ctx, p.m, cmp.Or(p.Settings.Get().Machines.APIServer, p.Server), ca, life)
	return request, err
}

// follow asks the provider about a launched Machine, but only when there is a reason to: the watcher
// has seen a difference, or a Node waits to be claimed.
func (p *pass) follow(ctx context.Context) error {
	unclaimed, err := p.cachedNodes(ctx, machine.ByProviderID, p.m.Status.ProviderID)
	if err != nil {
		return err
	}
	unclaimed = slices.DeleteFunc(unclaimed, func(node corev1.Node) bool { return !claimable(&node) })
	if len(unclaimed) == 0 && p.memory.missingSince.IsZero() && !p.Instances.Drifted(machine.Record(p.m)) {
		return nil
	}
	seen, err := p.look(ctx)
	switch {
	case err != nil || seen.failure != nil:
	case seen.instance != nil:
		p.memory.succeeded()
		return p.adopt(ctx, *seen.instance)
	case seen.gone:
		p.vanished("The provider no longer knows instance " + p.m.Status.InstanceID)
	default:
		p.set(agentapi.ConditionLaunched, status.State{True: true, Reason: "InstanceNotFound", Message: seen.doubt})
	}
	return err
}

// adopt takes the provider's word for what the Machine's instance is.
func (p *pass) adopt(ctx context.Context, instance providerapi.Instance) error {
	p.record(instance)
	if instance.State == providerapi.StateTerminated {
		p.vanished("Instance " + instance.ID + " was terminated by someone else, or by itself")
		return nil
	}
	p.set(agentapi.ConditionLaunched, status.State{True: true, Reason: reasonLaunched, Message: "The instance is " + instance.ID})
	return p.claimNodes(ctx, instance.ProviderID)
}

func (p *pass) vanished(message string) {
	p.set(agentapi.ConditionLaunched, status.State{Reason: reasonVanished, Message: message})
	p.news = append(p.news, events.Notice{Warning: true, Reason: reasonVanished, Message: message})
}
