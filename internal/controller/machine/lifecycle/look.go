package lifecycle

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// missingRetry is how often an instance that was not found is asked about again.
	missingRetry = 2 * time.Second
	// statusReport is how often a kubelet with nothing new to say writes its Node's status, with some slack.
	statusReport = 6 * time.Minute
)

// sighting is the provider's answer about a Machine's instance.
type sighting struct {
	// instance is nil if the provider has none, or did not answer.
	instance *providerapi.Instance
	gone     bool
	// doubt says why an instance that was not found does not count as gone yet.
	doubt   string
	failure *status.State
}

// look asks the provider. The instance is named by the Machine's UID, never by its status.
func (p *pass) look(ctx context.Context) (sighting, error) {
	provider, err := providerpool.Find(ctx, p.client, p.m.ProviderName())
	switch {
	case err != nil:
		return sighting{}, err
	case p.m.Status.InstanceID == "" && (provider == nil || !provider.Allows(p.m.Namespace)):
		// Nothing can have been launched, but for a race with the Provider's edit. That would leave an orphan, which is collected.
		return sighting{gone: true}, nil
	case provider == nil:
		return sighting{failure: &status.State{Reason: reasonNoProvider, Message: "There is no Provider " + p.m.ProviderName() + ": create it again"}}, nil
	}
	return p.ask(ctx, provider, (*providerpool.Conn).Get)
}

// ask makes one call about the instance, and interprets the answer.
func (p *pass) ask(ctx context.Context, provider *v1alpha1.Provider, call func(*providerpool.Conn, context.Context, types.UID) (providerapi.Instance, error)) (sighting, error) {
	conn, err := p.dial(ctx, provider)
	if handedOver(err) {
		return sighting{}, err
	}
	var instance providerapi.Instance
	if err == nil {
		instance, err = call(conn, ctx, p.m.UID)
	}
	if err == nil {
		p.memory.missingSince = time.Time{}
		return sighting{instance: &instance, gone: instance.State == providerapi.StateTerminated}, nil
	}
	if providerapi.CodeOf(err) != providerapi.CodeNotFound {
		p.memory.missingSince = time.Time{}
		return sighting{failure: new(p.failed(err))}, nil
	}

	if p.memory.missingSince.IsZero() {
		p.memory.missingSince = p.now
	}
	e := evidence{
		missingFor:  p.now.Sub(p.memory.missingSince),
		silentFor:   p.now.Sub(p.memory.beatAt),
		expected:    hasFailed(p.m) || p.shuttingDown(),
		terminating: p.m.DeletionTimestamp != nil,
	}
	if e.kubeletReports, err = p.kubeletReports(ctx); err != nil {
		return sighting{}, err
	}
	doubt := e.doubt(p.Settings.Get().Machines)
	if doubt != "" {
		p.wakeIn(missingRetry)
	}
	return sighting{gone: doubt == "", doubt: doubt}, nil
}

// shuttingDown reports whether the provider has accepted our delete.
func (p *pass) shuttingDown() bool {
	state := providerapi.State(p.m.Status.InstanceState)
	return p.m.DeletionTimestamp != nil && (state == providerapi.StateTerminating || state == providerapi.StateTerminated)
}

// evidence is what we know when a provider answers NotFound, which an eventually consistent one also
// does for an instance that is alive.
type evidence struct {
	missingFor, silentFor time.Duration
	// expected is set if the provider has already said that the instance is ending, or never began.
	expected       bool
	terminating    bool
	kubeletReports bool
}

// doubt returns "" if the instance is gone.
func (e evidence) doubt(s settings.Machines) string {
	switch {
	case e.terminating && e.missingFor >= s.NotFoundTimeout:
		return ""
	case e.kubeletReports:
		return "The provider does not know the instance, but its kubelet still reports"
	case e.expected || min(e.missingFor, e.silentFor) >= s.NotFoundSettle:
		return ""
	}
	return "The provider does not know the instance. It counts as gone once that has lasted, with a silent agent, for machines.notFoundSettle"
}

func (p *pass) kubeletReports(ctx context.Context) (bool, error) {
	nodes, err := p.cachedNodes(ctx, machine.ByUID, string(p.m.UID))
	for _, cached := range nodes {
		var lease coordinationv1.Lease
		if err := p.live.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: cached.Name}, &lease); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if renewed := lease.Spec.RenewTime; renewed != nil {
			if p.now.Sub(renewed.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 40))*time.Second {
				return true, nil
			}
			continue
		}
		node, err := p.liveNode(ctx, cached.Name)
		if err != nil {
			return false, err
		}
		if node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown && p.now.Sub(c.LastHeartbeatTime.Time) < statusReport
		}) {
			return true, nil
		}
	}
	return false, err
}
