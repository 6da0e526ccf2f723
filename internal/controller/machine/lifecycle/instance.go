package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// missingRetry is how often an instance that was not found is asked about again.
const missingRetry = 2 * time.Second

// instances calls a Machine's provider, backs off when that fails, and interprets the answers.
type instances struct {
	pool     *providerpool.Pool
	settings *settings.Store
	clock    clock.PassiveClock
	nodes    nodeClaims
}

// answer is what the provider says about a Machine's instance.
type answer struct {
	// instance is nil if the provider has none, or did not answer.
	instance *providerapi.Instance
	gone     bool
	// doubt says why an instance that was not found does not count as gone yet.
	doubt   string
	failure *status.State
}

// ending reports whether the instance is gone or shutting down, so that there is nobody left to wait for.
func (a answer) ending() bool {
	return a.gone || (a.instance != nil && a.instance.State == providerapi.StateTerminating)
}

// failure is a run of failed calls to one version of a Provider. It says nothing about any other version,
// and is only ever dropped whole, so that no wait can outlive its cause.
type failure struct {
	provider providerpool.Version
	state    status.State
	backoff  *backoff.ExponentialBackOff
	retryAt  time.Time
}

// connect returns a connection to the provider, or else a failure. While a backoff lasts it repeats the
// last failure, since every heartbeat and status write causes another reconcile.
func (i instances) connect(ctx context.Context, s *scope) (*providerpool.Conn, *status.State) {
	if f := s.memory.failure; f != nil && f.provider != providerpool.VersionOf(s.provider) {
		s.memory.failure = nil
	} else if f != nil && s.now.Before(f.retryAt) {
		return nil, f.report(s)
	}
	conn, err := i.pool.Open(ctx, s.provider)
	if err != nil {
		return nil, i.backOff(s, err)
	}
	return conn, nil
}

// backOff records a failed call, and returns it as a condition.
func (i instances) backOff(s *scope, err error) *status.State {
	if s.memory.failure == nil {
		s.memory.failure = &failure{
			provider: providerpool.VersionOf(s.provider),
			backoff:  backoff.NewExponentialBackOff(backoff.WithMaxInterval(20*time.Second), backoff.WithMaxElapsedTime(0)),
		}
	}
	f := s.memory.failure
	// The wait runs from the answer. From s.now, a slow call would use up its own Retry-After.
	f.state, f.retryAt = providerpool.Failure(err), i.clock.Now().Add(max(f.backoff.NextBackOff(), providerpool.RetryAfter(err)))
	return f.report(s)
}

func (f *failure) report(s *scope) *status.State {
	s.wakeAt = append(s.wakeAt, f.retryAt)
	s.warnings = append(s.warnings, machine.ConditionEvent(f.state, true))
	return new(f.state)
}

// adopt records the instance that the provider has just described, and claims its Nodes.
func (i instances) adopt(ctx context.Context, s *scope, instance providerapi.Instance) error {
	s.memory.failure = nil
	s.record(instance)
	if instance.State == providerapi.StateTerminated {
		markVanished(s, "Instance "+instance.ID+" was terminated by someone else, or by itself")
		return nil
	}
	s.set(agentapi.ConditionLaunched, status.State{True: true, Reason: machine.ReasonLaunched, Message: "The instance is " + instance.ID})
	return i.nodes.claim(ctx, s, instance.ProviderID)
}

// get asks the provider about the instance.
func (i instances) get(ctx context.Context, s *scope) (answer, error) {
	switch {
	case s.m.Status.InstanceID == "" && (s.provider == nil || !s.provider.Allows(s.m.Namespace)):
		// Nothing can have been launched, but for a race with the Provider's edit. That would leave an orphan, which is collected.
		return answer{gone: true}, nil
	case s.provider == nil:
		return answer{failure: &status.State{Reason: machine.ReasonNoSuchProvider, Message: "There is no Provider " + s.m.ProviderName() + ": create it again"}}, nil
	}
	return i.call(ctx, s, (*providerpool.Conn).Get)
}

// call makes one call about the instance, which is named by the Machine's UID and never by its status.
func (i instances) call(ctx context.Context, s *scope, do func(*providerpool.Conn, context.Context, types.UID) (providerapi.Instance, error)) (answer, error) {
	missingSince := cmp.Or(s.memory.missingSince, s.now)
	s.memory.missingSince = time.Time{} // Only an unbroken run of NotFound counts.
	conn, failed := i.connect(ctx, s)
	if failed != nil {
		return answer{failure: failed}, nil
	}
	instance, err := do(conn, ctx, s.m.UID)
	if err == nil {
		return answer{instance: &instance, gone: instance.State == providerapi.StateTerminated}, nil
	}
	if providerapi.CodeOf(err) != providerapi.CodeNotFound {
		return answer{failure: i.backOff(s, err)}, nil
	}

	s.memory.missingSince = missingSince
	e := evidence{
		missingFor:  s.now.Sub(missingSince),
		silentFor:   s.now.Sub(s.memory.beatAt),
		expected:    hasFailed(s.m) || shuttingDown(s.m),
		terminating: s.m.DeletionTimestamp != nil,
	}
	if e.kubeletReports, err = i.nodes.kubeletReports(ctx, s); err != nil {
		return answer{}, err
	}
	doubt := e.doubt(i.settings.Get().Machines)
	if doubt != "" {
		s.wakeIn(missingRetry)
	}
	return answer{gone: doubt == "", doubt: doubt}, nil
}

// shuttingDown reports whether the provider has accepted our delete.
func shuttingDown(m *v1alpha1.Machine) bool {
	state := providerapi.State(m.Status.InstanceState)
	return m.DeletionTimestamp != nil && (state == providerapi.StateTerminating || state == providerapi.StateTerminated)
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
